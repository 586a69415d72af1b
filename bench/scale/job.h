// What the real and the simulated ranks of the job have in common.
#pragma once

#include <stdint.h>

enum { NEIGHBOURS = 26, ADDRESS_KIND = 1 };

// The ranks lie on a cube that wraps round. Neighbour 25 - i is opposite to neighbour i.
static inline int neighbour_of(int rank, int size, int index)
{
    int64_t side = 1, place = index + (index >= NEIGHBOURS / 2);
    while (side * side * side < size)
        side++;
    int64_t offset = (place % 3 - 1) + (place / 3 % 3 - 1) * side + (place / 9 - 1) * side * side;
    return (int)(((rank + offset) % size + size) % size);
}

// What a real rank has sent to simulated ones, and to how many.
extern struct simulated_traffic {
    int64_t peers, packets, bytes;
} simulated_traffic;
