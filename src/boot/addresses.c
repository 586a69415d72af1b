#include "boot/addresses.h"

#include "base/map.h"
#include "base/memory.h"
#include "boot/daemon.h"

static struct {
    struct map known; // by rank
    char none;
    int32_t *sample_ranks;
    int sample_count;
} addresses;

void boot_publish_address(const void *address, size_t bytes, uint32_t kind)
{
    map_put(&addresses.known, (uint64_t)job.rank, duplicate(address, bytes));
    if (job.size > 1)
        daemon_enter_barrier((int32_t)(kind ? kind : 1), address, bytes);
    else
        addresses_take_note(
            &(struct note){.kind = NOTE_RELEASE, .data = &job.rank, .bytes = sizeof job.rank});
}

void addresses_take_note(const struct note *note)
{
    if (note->kind == NOTE_ADDRESS) {
        map_put(&addresses.known, (uint64_t)note->value,
                note->bytes ? duplicate(note->data, note->bytes) : &addresses.none);
    } else if (!addresses.sample_ranks) {
        addresses.sample_ranks = duplicate(note->data, note->bytes);
        addresses.sample_count = (int)(note->bytes / sizeof *addresses.sample_ranks);
    }
}

int boot_await_addresses(const int32_t **samples)
{
    while (!addresses.sample_ranks && daemon_await_note())
        continue;
    *samples = addresses.sample_ranks;
    return addresses.sample_count;
}

const void *boot_address_of(int rank)
{
    if (!map_get(&addresses.known, (uint64_t)rank))
        daemon_tell(NOTE_WANT_ADDRESS, rank, NULL, 0);
    const void *address;
    while (!(address = map_get(&addresses.known, (uint64_t)rank)) && daemon_await_note())
        continue;
    return address == &addresses.none ? NULL : address;
}
