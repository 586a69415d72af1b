#include "boot/addresses.h"

#include "base/map.h"
#include "base/memory.h"
#include "boot/daemon.h"

static struct map known; // by rank
static char no_address;
static int32_t *sample_ranks;
static int sample_count;

void boot_publish_address(const void *address, size_t bytes, uint32_t kind)
{
    map_put(&known, (uint64_t)job.rank, duplicate(address, bytes));
    if (job.size > 1)
        daemon_enter_barrier((int32_t)(kind ? kind : 1), address, bytes);
    else
        addresses_take_note(
            &(struct note){.kind = NOTE_RELEASE, .data = &job.rank, .bytes = sizeof job.rank});
}

void addresses_take_note(const struct note *note)
{
    if (note->kind == NOTE_ADDRESS) {
        map_put(&known, (uint64_t)note->value,
                note->bytes ? duplicate(note->data, note->bytes) : &no_address);
    } else if (!sample_ranks) {
        sample_ranks = duplicate(note->data, note->bytes);
        sample_count = (int)(note->bytes / sizeof *sample_ranks);
    }
}

int boot_await_addresses(const int32_t **samples)
{
    while (!sample_ranks && daemon_await_note())
        continue;
    *samples = sample_ranks;
    return sample_count;
}

const void *boot_address_of(int rank)
{
    if (!map_get(&known, (uint64_t)rank))
        daemon_tell(NOTE_WANT_ADDRESS, rank, NULL, 0);
    const void *address;
    while (!(address = map_get(&known, (uint64_t)rank)) && daemon_await_note())
        continue;
    return address == &no_address ? NULL : address;
}
