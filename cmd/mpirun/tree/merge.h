// What a node of the tree does so that mpirun hears from it, and not from each host below it: it adds up
// replies to queries, answers requests for addresses, and drops notices that repeat one that it has passed
// on.
#pragma once

#include "mpirun/protocol/packet.h"

// `host_count` counts this host and those below it.
void merge_init(int own_host, int host_count, void (*send_up)(const struct tree_packet *packet));

void merge_pass_up(const struct tree_packet *packet);

// For a proxy.
void merge_pass_down(const struct tree_packet *packet);
void merge_ask_new_parent(void);

// For mpirun, which has every page.
void merge_keep_page(const struct tree_packet *page);
