#include "base/dependencies.h"

#if HAVE_LIBFABRIC

#include "transport/netmod/ofi/region.h"

#include "transport/netmod/ofi/provider.h"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

// A key's data is a number, and under FI_MR_RAW that is the base address and the raw key follows.
enum { NUMBER_BYTES = sizeof(uint64_t), KEY_TRIES = 1 << 16 };

// Keys that are not the provider's must fit its size, so they come round again while a window holds its own.
static int register_with_free_key(void *start, size_t bytes, uint64_t access, struct fid_mr **made)
{
    static uint64_t serial;
    size_t key_bytes = provider.info->domain_attr->mr_key_size;
    uint64_t mask =
        key_bytes > 0 && key_bytes < NUMBER_BYTES ? (UINT64_C(1) << 8 * key_bytes) - 1 : UINT64_MAX;
    int result = -FI_ENOKEY;
    for (int tries = 0; result == -FI_ENOKEY && tries < KEY_TRIES; tries++)
        result = fi_mr_reg(provider.domain, start, bytes, access, 0, ++serial & mask, 0, made, NULL);
    return result;
}

static status region_open(void *start, size_t bytes, uint64_t access, void **region)
{
    struct fid_mr *made = NULL;
    TRY(provider_check(register_with_free_key(start, bytes, access, &made),
                       "fi_mr_reg, which ulimit -l may limit,"));
    *region = made;
    if (provider_asks(FI_MR_ENDPOINT)) {
        TRY(provider_check(fi_mr_bind(made, &provider.endpoint->fid, 0), "fi_mr_bind"));
        TRY(provider_check(fi_mr_enable(made), "fi_mr_enable"));
    }
    if (provider_asks(FI_MR_MMU_NOTIFY))
        TRY(provider_check(fi_mr_refresh(made, &(struct iovec){start, bytes}, 1, 0), "fi_mr_refresh"));
    return OK;
}

status region_for_local_use(void *start, size_t bytes, uint64_t access, void **region)
{
    return *region || !provider_asks(FI_MR_LOCAL) ? OK : region_open(start, bytes, access, region);
}

void *region_descriptor(void *region)
{
    return region ? fi_mr_desc(region) : NULL;
}

status region_expose(void *start, int64_t bytes, bool writable, void **region, struct memory_key *key)
{
    TRY(region_open(start, (size_t)bytes, FI_REMOTE_READ | (writable ? FI_REMOTE_WRITE : 0), region));
    uint64_t number = fi_mr_key(*region);
    size_t raw_bytes = provider_asks(FI_MR_RAW) ? KEY_BYTES_MAX - NUMBER_BYTES : 0;
    if (raw_bytes)
        TRY(provider_check(
            fi_mr_raw_attr(*region, &number, (uint8_t *)key->data + NUMBER_BYTES, &raw_bytes, 0),
            "fi_mr_raw_attr"));
    memcpy(key->data, &number, NUMBER_BYTES);
    key->data_bytes = NUMBER_BYTES + raw_bytes;
    key->address = provider_asks(FI_MR_VIRT_ADDR) ? (uintptr_t)start : 0;
    return OK;
}

void region_close(void *region)
{
    fi_close(region);
}

status region_open_key(UNUSED struct netmod_peer *endpoint, const struct memory_key *key,
                       struct remote_address *place)
{
    if (key->data_bytes < NUMBER_BYTES)
        return fail(MPI_ERR_OTHER, "it sent a key that is too short");
    place->address = key->address;
    memcpy(&place->number, key->data, NUMBER_BYTES);
    if (!provider_asks(FI_MR_RAW))
        return OK;
    return provider_check(fi_mr_map_raw(provider.domain, place->number, (uint8_t *)key->data + NUMBER_BYTES,
                                        key->data_bytes - NUMBER_BYTES, &place->number, 0),
                          "fi_mr_map_raw");
}

void region_close_key(const struct remote_address *place)
{
    if (provider_asks(FI_MR_RAW))
        fi_mr_unmap_key(provider.domain, place->number);
}

#endif
