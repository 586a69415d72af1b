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

// The NUMA node that this rank is bound within, or -1.
int adapters_own_node(void);

// Of equal adapters on these NUMA nodes, those on `node` are taken in turn, or all if none is there.
int adapter_choose(const int *nodes, int count, int node, int turn);

// The same for this rank, whose turn it is among the ranks that are bound to its node. If those are fewer
// than the adapters, each gets several: `limit` at most. Returns how many.
int adapters_choose_for_rank(const int *nodes, int count, int *chosen, int limit);
