// Partitioned communication. The two requests find each other once, in the order in which they were made.
// From then on each round is one message, which leaves when its last partition is ready.
#pragma once

#include "p2p/p2p.h"

// The address's rank may be MPI_PROC_NULL.
struct request *partitioned_new_send(const struct buffer *data, int partitions, struct address to);
struct request *partitioned_new_receive(const struct buffer *data, int partitions, struct address from);

status partitioned_mark_ready(struct request *request, int partition);
status partitioned_test_arrival(struct request *request, int partition, bool *arrived);
