// This host's fast network adapters.
#pragma once

#include "transport/choice.h"

enum { ADAPTERS_MAX = 64 };

struct adapter_list {
    unsigned kinds; // a mask of enum adapter, without those that are passed over
    int count;
    struct listed_adapter {
        char name[32];
        enum adapter kind;
        const char *passed_over; // why, or NULL
    } all[ADAPTERS_MAX];
};

status adapters_find(struct adapter_list *list);

// For --explain. `devices` are those of the chosen network.
void adapters_explain(const struct adapter_list *list, enum network chosen, const char *devices, FILE *out);

// `device` is its folder in /sys. -1 if the node is not known.
int adapter_numa_node(const char *device);

// Of equal adapters on these NUMA nodes, those on `node` are taken in turn, or all if none is there.
int adapter_choose(const int *nodes, int count, int node, int turn);

// The same for this rank, whose turn it is among the ranks that are bound to its node. If those are fewer
// than the adapters, each gets several: `limit` at most. Returns how many.
int adapters_choose_for_rank(const int *nodes, int count, int *chosen, int limit);
