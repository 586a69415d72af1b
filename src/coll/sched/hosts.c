#include "coll/sched/hosts.h"

#include "base/memory.h"

// The end of the ranks from `first` on that are known to be on its host.
static int end_of_run(const struct host_lookup *lookup, int first, int host)
{
    int low = first, high = lookup->is_in_order ? lookup->size : first + 1;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        *(lookup->host_of(lookup->subject, middle) == host ? &low : &high) = middle;
    }
    return high;
}

// Numbers the hosts from 1 in `numbers`, and counts their ranks in `sizes`. True if hosts interleave.
static bool count_ranks(const struct host_lookup *lookup, struct hosts *hosts, int *numbers, int *sizes)
{
    bool is_mixed = false, is_dealt = true;
    for (int rank = 0, end; rank < lookup->size; rank = end) {
        int host = lookup->host_of(lookup->subject, rank);
        end = end_of_run(lookup, rank, host);
        if (!numbers[host]) {
            is_dealt &= hosts->count == rank;
            numbers[host] = ++hosts->count;
        }
        is_mixed |= numbers[host] != hosts->count;
        is_dealt &= numbers[host] - 1 == rank % larger(hosts->count, 1);
        sizes[numbers[host] - 1] += end - rank;
    }
    hosts->is_dealt = is_mixed && is_dealt;
    return is_mixed;
}

struct hosts *hosts_find(const struct host_lookup *lookup)
{
    int size = lookup->size;
    SCOPED int *numbers = allocate_zeroed((size_t)lookup->host_limit, sizeof(int));
    SCOPED int *sizes = allocate_zeroed((size_t)lookup->host_limit, sizeof(int));
    struct hosts found = {.size = size, .smallest = size};
    bool is_listed = count_ranks(lookup, &found, numbers, sizes) && !found.is_dealt;
    for (int host = 0; host < found.count; host++) {
        found.smallest = (int)smaller(found.smallest, sizes[host]);
        found.largest = (int)larger(found.largest, sizes[host]);
    }
    if (!is_listed && found.smallest == found.largest)
        return duplicate(&found, sizeof found);

    struct hosts *hosts =
        allocate(sizeof *hosts + ((size_t)found.count + 1 + 2 * (size_t)size * is_listed) * sizeof(int));
    int *firsts = (int *)(hosts + 1), *ranks = firsts + found.count + 1;
    *hosts = found;
    hosts->firsts = firsts;
    firsts[0] = 0;
    for (int host = 0; host < found.count; host++)
        firsts[host + 1] = firsts[host] + sizes[host];
    if (!is_listed)
        return hosts;
    for (int rank = 0; rank < size; rank++) {
        int host = numbers[lookup->host_of(lookup->subject, rank)] - 1;
        int position = firsts[host + 1] - sizes[host]--;
        ranks[position] = rank;
        ranks[size + rank] = position;
    }
    hosts->ranks = ranks;
    hosts->positions = ranks + size;
    return hosts;
}

int host_at(const struct hosts *hosts, int position)
{
    if (!hosts->firsts)
        return position / hosts->largest;
    int low = 0, high = hosts->count;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(hosts->firsts[middle] <= position ? &low : &high) = middle;
    }
    return low;
}
