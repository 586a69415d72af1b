#include "base/dependencies.h"

#if HAVE_LIBFABRIC

#include "transport/netmod/ofi/region.h"

#include "base/memory.h"
#include "device/device.h"
#include "transport/netmod/ofi/provider.h"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

// A key's data is a number for each rail. Under FI_MR_RAW there is one rail, whose number is the base
// address, and the raw key follows.
enum { NUMBER_BYTES = sizeof(uint64_t), KEY_TRIES = 1 << 16, IDLE_REGIONS_MAX = 64 };

struct region {
    struct fid_mr *on_rail[RAILS_MAX];
    int rail_count;
    char *start;
    int64_t bytes;
    uint64_t access;
    uint64_t allocation_id; // 0 unless it is to be cached
    struct list link;       // while it is idle
};

// ---- Registering

static int register_with_key(const struct ofi_rail *rail, const struct netmod_memory *memory, uint64_t access,
                             uint64_t key, struct fid_mr **made)
{
    if (!memory->device_context)
        return fi_mr_reg(rail->domain, memory->start, (size_t)memory->bytes, access, 0, key, 0, made, NULL);
    // A library that is newer than our headers may read fields that they lack.
    struct {
        struct fi_mr_attr known;
        uint64_t newer[8];
    } attributes = {.known = {.mr_iov = &(struct iovec){memory->start, (size_t)memory->bytes},
                              .iov_count = 1,
                              .access = access,
                              .requested_key = key,
                              .iface = FI_HMEM_CUDA,
                              .device.cuda = memory->device_ordinal}};
    return fi_mr_regattr(rail->domain, &attributes.known, 0, made);
}

// Keys that are not the provider's must fit its size, so they come round again while a window holds its own.
static int register_with_free_key(const struct ofi_rail *rail, const struct netmod_memory *memory,
                                  uint64_t access, struct fid_mr **made)
{
    static uint64_t serial;
    size_t key_bytes = rail->info->domain_attr->mr_key_size;
    uint64_t mask =
        key_bytes > 0 && key_bytes < NUMBER_BYTES ? (UINT64_C(1) << 8 * key_bytes) - 1 : UINT64_MAX;
    int result = -FI_ENOKEY;
    for (int tries = 0; result == -FI_ENOKEY && tries < KEY_TRIES; tries++)
        result = register_with_key(rail, memory, access, ++serial & mask, made);
    return result;
}

static status add_rail(struct region *region, const struct netmod_memory *memory)
{
    const struct ofi_rail *rail = &provider.rails[region->rail_count];
    struct fid_mr *made = NULL;
    TRY(provider_check(register_with_free_key(rail, memory, region->access, &made),
                       "fi_mr_reg, which ulimit -l may limit,"));
    region->on_rail[region->rail_count++] = made;
    if (provider_asks(FI_MR_ENDPOINT)) {
        TRY(provider_check(fi_mr_bind(made, &rail->endpoint->fid, 0), "fi_mr_bind"));
        TRY(provider_check(fi_mr_enable(made), "fi_mr_enable"));
    }
    struct iovec whole = {memory->start, (size_t)memory->bytes};
    return provider_asks(FI_MR_MMU_NOTIFY)
               ? provider_check(fi_mr_refresh(made, &whole, 1, 0), "fi_mr_refresh")
               : OK;
}

static void region_free(struct region *region)
{
    for (int i = 0; i < region->rail_count; i++)
        fi_close(&region->on_rail[i]->fid);
    free(region);
}

// ---- The cache
//
// Only the provider hears when the host's memory is unmapped, so that is left to its cache. A device's memory
// must be registered explicitly, which EFA never caches. An allocation's id shows that it is still the same.

static struct list idle = EMPTY_LIST(idle); // the least recently used first
static int idle_count;

static uint64_t allocation_id_at(const char *start)
{
    struct allocation allocation;
    return device_find(start, &allocation) ? allocation.id : 0;
}

static struct region *take_idle(struct list *link)
{
    list_remove(link);
    idle_count--;
    return container_of(link, struct region, link);
}

// A miss ends the registrations of freed memory.
static struct region *take_cached(const struct netmod_memory *memory, uint64_t access, uint64_t allocation_id)
{
    list_each(link, &idle) {
        const struct region *region = container_of(link, struct region, link);
        if (region->allocation_id == allocation_id && region->start == memory->start &&
            region->bytes == memory->bytes && region->access == access)
            return take_idle(link);
    }
    list_each_safely(link, &idle) {
        const struct region *region = container_of(link, struct region, link);
        if (allocation_id_at(region->start) != region->allocation_id)
            region_free(take_idle(link));
    }
    return NULL;
}

void region_empty_cache(void)
{
    list_each_safely(link, &idle)
        region_free(take_idle(link));
}

static status region_open(struct netmod_memory *memory, uint64_t access)
{
    uint64_t allocation_id = memory->device_context ? allocation_id_at(memory->start) : 0;
    memory->registration = allocation_id ? take_cached(memory, access, allocation_id) : NULL;
    if (memory->registration)
        return OK;
    struct region *region = memory->registration = allocate(sizeof *region);
    *region = (struct region){.start = memory->start, .bytes = memory->bytes, .access = access};
    do {
        status result = add_rail(region, memory);
        if (result) {
            region_empty_cache(); // which may be what has used up the adapter's room
            return result;
        }
    } while (memory->bytes >= STRIPED_BYTES_MIN && region->rail_count < provider.rail_count);
    region->allocation_id = allocation_id;
    return OK;
}

void region_close(void *registration)
{
    struct region *region = registration;
    if (!region->allocation_id) {
        region_free(region);
        return;
    }
    list_append(&idle, &region->link);
    if (++idle_count > IDLE_REGIONS_MAX)
        region_free(take_idle(idle.next));
}

void *region_descriptor(const struct netmod_memory *memory, int rail)
{
    const struct region *region = memory->registration;
    return region && rail < region->rail_count ? fi_mr_desc(region->on_rail[rail]) : NULL;
}

// ---- Keys

static status pack_key(const struct region *region, struct memory_key *key)
{
    uint64_t numbers[RAILS_MAX] = {0};
    size_t number_bytes = (size_t)region->rail_count * NUMBER_BYTES;
    size_t raw_bytes = provider_asks(FI_MR_RAW) ? KEY_BYTES_MAX - NUMBER_BYTES : 0;
    for (int i = 0; i < region->rail_count; i++)
        numbers[i] = fi_mr_key(region->on_rail[i]);
    if (raw_bytes)
        TRY(provider_check(
            fi_mr_raw_attr(region->on_rail[0], numbers, (uint8_t *)key->data + NUMBER_BYTES, &raw_bytes, 0),
            "fi_mr_raw_attr"));
    memcpy(key->data, numbers, number_bytes);
    key->data_bytes = number_bytes + raw_bytes;
    key->address = provider_asks(FI_MR_VIRT_ADDR) ? (uintptr_t)region->start : 0;
    return OK;
}

status region_register(struct netmod_memory *memory, enum memory_use use, struct memory_key *key)
{
    static const uint64_t access[] = {[USE_AS_SOURCE] = FI_SEND | FI_WRITE,
                                      [USE_AS_DESTINATION] = FI_RECV | FI_READ,
                                      [USE_FOR_GETS] = FI_REMOTE_READ,
                                      [USE_FOR_PUTS_AND_GETS] = FI_REMOTE_READ | FI_REMOTE_WRITE};
    if (use < USE_FOR_GETS)
        return provider_asks(FI_MR_LOCAL) || memory->device_context ? region_open(memory, access[use]) : OK;
    TRY(region_open(memory, access[use]));
    return pack_key(memory->registration, key);
}

status region_open_key(UNUSED struct netmod_peer *to, const struct memory_key *key,
                       struct remote_address *remote)
{
    uint64_t numbers[RAILS_MAX] = {0};
    if (key->data_bytes < NUMBER_BYTES)
        return fail(MPI_ERR_OTHER, "it sent a key that is too short");
    memcpy(numbers, key->data, (size_t)smaller((int64_t)key->data_bytes, sizeof numbers));
    if (provider_asks(FI_MR_RAW))
        TRY(provider_check(fi_mr_map_raw(provider.rails->domain, numbers[0],
                                         (uint8_t *)key->data + NUMBER_BYTES, key->data_bytes - NUMBER_BYTES,
                                         numbers, 0),
                           "fi_mr_map_raw"));
    *remote = (struct remote_address){key->address, duplicate(numbers, sizeof numbers)};
    return OK;
}

uint64_t region_key(const struct remote_address *remote, int rail)
{
    return ((const uint64_t *)remote->key)[rail];
}

void region_close_key(const struct remote_address *remote)
{
    if (provider_asks(FI_MR_RAW))
        fi_mr_unmap_key(provider.rails->domain, region_key(remote, 0));
    free(remote->key);
}

#endif
