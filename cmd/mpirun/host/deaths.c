#include "mpirun/host/deaths.h"

#include "base/map.h"
#include "boot/deaths.h"
#include "mpirun/host/shared.h"

#include <string.h>

static struct death_log *entries;
static int descriptor;

int death_log_descriptor(void)
{
    if (!entries)
        entries = shared_memory_new(sizeof *entries, &descriptor);
    return descriptor;
}

static bool add(process_id process)
{
    static struct map logged;
    if (map_put(&logged, process, &logged))
        return false;
    death_log_descriptor();
    if (entries->count == DEATHS_MAX)
        die("%d processes have died, which is the limit", DEATHS_MAX);
    entries->entries[entries->count] = process;
    entries->count++;
    return true;
}

bool death_log_add(const char *data, size_t bytes)
{
    bool is_new = false;
    for (size_t at = 0; at + sizeof(process_id) <= bytes; at += sizeof(process_id)) {
        process_id process;
        memcpy(&process, data + at, sizeof process);
        is_new |= add(process);
    }
    return is_new;
}
