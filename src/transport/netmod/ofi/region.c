#include "base/dependencies.h"

#if HAVE_LIBFABRIC

#include "transport/netmod/ofi/region.h"

#include "transport/netmod/ofi/provider.h"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

// A key's data is a number, and under FI_MR_RAW that is the base address and the raw key follows.
enum { NUMBER_BYTES = sizeof(uint64_t), KEY_TRIES = 1 << 16 };

static int register_with_key(const struct netmod_memory *memory, uint64_t access, uint64_t key,
                             struct fid_mr **made)
{
    if (!memory->device_context)
        return fi_mr_reg(provider.domain, memory->start, (size_t)memory->bytes, access, 0, key, 0, made,
                         NULL);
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
    return fi_mr_regattr(provider.domain, &attributes.known, 0, made);
}

// Keys that are not the provider's must fit its size, so they come round again while a window holds its own.
static int register_with_free_key(const struct netmod_memory *memory, uint64_t access, struct fid_mr **made)
{
    static uint64_t serial;
    size_t key_bytes = provider.info->domain_attr->mr_key_size;
    uint64_t mask =
        key_bytes > 0 && key_bytes < NUMBER_BYTES ? (UINT64_C(1) << 8 * key_bytes) - 1 : UINT64_MAX;
    int result = -FI_ENOKEY;
    for (int tries = 0; result == -FI_ENOKEY && tries < KEY_TRIES; tries++)
        result = register_with_key(memory, access, ++serial & mask, made);
    return result;
}

static status region_open(struct netmod_memory *memory, uint64_t access)
{
    struct fid_mr *made = NULL;
    TRY(provider_check(register_with_free_key(memory, access, &made),
                       "fi_mr_reg, which ulimit -l may limit,"));
    memory->registration = made;
    if (provider_asks(FI_MR_ENDPOINT)) {
        TRY(provider_check(fi_mr_bind(made, &provider.endpoint->fid, 0), "fi_mr_bind"));
        TRY(provider_check(fi_mr_enable(made), "fi_mr_enable"));
    }
    struct iovec whole = {memory->start, (size_t)memory->bytes};
    return provider_asks(FI_MR_MMU_NOTIFY)
               ? provider_check(fi_mr_refresh(made, &whole, 1, 0), "fi_mr_refresh")
               : OK;
}

static status pack_key(const struct netmod_memory *memory, struct memory_key *key)
{
    uint64_t number = fi_mr_key(memory->registration);
    size_t raw_bytes = provider_asks(FI_MR_RAW) ? KEY_BYTES_MAX - NUMBER_BYTES : 0;
    if (raw_bytes)
        TRY(provider_check(
            fi_mr_raw_attr(memory->registration, &number, (uint8_t *)key->data + NUMBER_BYTES, &raw_bytes, 0),
            "fi_mr_raw_attr"));
    memcpy(key->data, &number, NUMBER_BYTES);
    key->data_bytes = NUMBER_BYTES + raw_bytes;
    key->address = provider_asks(FI_MR_VIRT_ADDR) ? (uintptr_t)memory->start : 0;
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
    return pack_key(memory, key);
}

void *region_descriptor(const struct netmod_memory *memory)
{
    return memory->registration ? fi_mr_desc(memory->registration) : NULL;
}

void region_close(void *region)
{
    fi_close(region);
}

status region_open_key(UNUSED struct netmod_peer *to, const struct memory_key *key,
                       struct remote_address *remote)
{
    if (key->data_bytes < NUMBER_BYTES)
        return fail(MPI_ERR_OTHER, "it sent a key that is too short");
    remote->address = key->address;
    memcpy(&remote->key.number, key->data, NUMBER_BYTES);
    if (!provider_asks(FI_MR_RAW))
        return OK;
    return provider_check(fi_mr_map_raw(provider.domain, remote->key.number,
                                        (uint8_t *)key->data + NUMBER_BYTES, key->data_bytes - NUMBER_BYTES,
                                        &remote->key.number, 0),
                          "fi_mr_map_raw");
}

void region_close_key(const struct remote_address *remote)
{
    if (provider_asks(FI_MR_RAW))
        fi_mr_unmap_key(provider.domain, remote->key.number);
}

#endif
