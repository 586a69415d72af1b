// Reduces the traffic that reaches mpirun. Each node of the tree adds up replies to queries, answers requests
// for addresses from its cache, and drops notices that repeat one that it has passed on.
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
