#include "coll/sched/hosts.h"

#include "base/memory.h"

struct hosts *hosts_new(const int *host_of, int size, int host_limit)
{
    // Both by the job's host number.
    SCOPED int *sizes = allocate_zeroed((size_t)host_limit, sizeof(int));
    SCOPED int *next = allocate_zeroed((size_t)host_limit, sizeof(int));
    struct hosts found = {.size = size, .smallest = size};
    bool mixed = false;
    for (int rank = 0; rank < size; rank++) {
        bool is_new = sizes[host_of[rank]]++ == 0;
        found.count += is_new;
        mixed |= !is_new && host_of[rank] != host_of[rank - 1];
    }
    for (int rank = 0; rank < size; rank++) {
        found.smallest = (int)smaller(found.smallest, sizes[host_of[rank]]);
        found.largest = (int)larger(found.largest, sizes[host_of[rank]]);
    }
    if (!mixed && found.smallest == found.largest)
        return duplicate(&found, sizeof found);

    struct hosts *hosts =
        allocate(sizeof *hosts + ((size_t)found.count + 1 + 2 * (size_t)size * mixed) * sizeof(int));
    int *firsts = (int *)(hosts + 1), *ranks = firsts + found.count + 1, host = 0;
    *hosts = found;
    hosts->firsts = firsts;
    firsts[0] = 0;
    for (int rank = 0; rank < size; rank++) {
        int number = host_of[rank];
        if (next[number] == 0) {
            next[number] = firsts[host];
            firsts[host + 1] = firsts[host] + sizes[number];
            host++;
        }
        int position = next[number]++;
        if (mixed) {
            ranks[position] = rank;
            ranks[size + rank] = position;
        }
    }
    if (mixed) {
        hosts->ranks = ranks;
        hosts->positions = ranks + size;
    }
    return hosts;
}

int host_of_rank(const struct hosts *hosts, int rank)
{
    int position = position_of(hosts, rank), low = 0, high = hosts->count;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        if (host_first(hosts, middle) <= position)
            low = middle;
        else
            high = middle;
    }
    return low;
}
