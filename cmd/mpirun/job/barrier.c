#include "mpirun/job/barrier.h"

#include "base/memory.h"
#include "boot/protocol.h"
#include "mpirun/tree/tree.h"

#include <string.h>

static int hosts, ranks, arrived;
static struct published_address **addresses; // by rank
static size_t largest_address;

void barrier_init(int host_count, int rank_count)
{
    hosts = host_count;
    ranks = rank_count;
    addresses = allocate_zeroed((size_t)ranks, sizeof(struct published_address *));
}

static bool keep_addresses(const char *data, size_t bytes)
{
    for (size_t size; bytes; data += size, bytes -= size) {
        struct published_address address;
        if (bytes < sizeof address)
            return false;
        memcpy(&address, data, sizeof address);
        size = published_size(address.bytes);
        if (address.bytes < 0 || address.bytes > PUBLISHED_BYTES_MAX || size > bytes || address.rank < 0 ||
            address.rank >= ranks || addresses[address.rank])
            return false;
        addresses[address.rank] = duplicate(data, size);
        largest_address = size > largest_address ? size : largest_address;
    }
    return true;
}

static void release(void)
{
    size_t bytes = (size_t)ranks * largest_address;
    SCOPED char *table = allocate_zeroed(bytes, 1);
    for (int rank = 0; bytes && rank < ranks; rank++) {
        if (addresses[rank])
            memcpy(table + (size_t)rank * largest_address, addresses[rank],
                   published_size(addresses[rank]->bytes));
        free(addresses[rank]);
        addresses[rank] = NULL;
    }
    tree_send(&(struct packet){.kind = PACKET_RELEASE,
                               .host = ALL_HOSTS,
                               .value = (int32_t)largest_address,
                               .data = table,
                               .bytes = (uint32_t)bytes});
    arrived = 0;
    largest_address = 0;
}

bool barrier_arrive(const struct packet *arrival)
{
    if (!keep_addresses(arrival->data, arrival->bytes))
        return false;
    if (++arrived == hosts)
        release();
    return true;
}
