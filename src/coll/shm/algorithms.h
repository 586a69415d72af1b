// The algorithms that run in a segment, and the sizes that the selector must know. Each publishes its call
// once, unless it fails first.
#pragma once

#include "coll/collective.h"

enum { SLOT_DATA_BYTES = 96, PIECE_BYTES = 16 << 10, HALF_BYTES = 128 << 10, LISTED_RANKS_MAX = 16 };

// Past this much from one rank, the caches no longer hold an exchange, and a single copy wins.
enum { LISTED_BYTES_MAX = 1 << 20 };

// A communicator that is hardly used should cost no shared memory.
enum { CALLS_BEFORE_SEGMENT = 4 };

struct coll_segment;
struct reduction;
typedef status shm_move(struct coll_segment *segment, const struct collective *call);
typedef status shm_reduction(struct coll_segment *segment, const struct collective *call,
                             const struct reduction *reduction);

// move.c
shm_move stream_from_root, stream_to_root, exchange_at_once, allgather_in_rounds;
// listed.c
shm_move exchange_listed, scatter_listed;
// reduce.c
shm_move barrier_in_slots;
shm_reduction reduce_at_root, allreduce_in_slots, allreduce_alone, allreduce_in_pair;
// scan.c
shm_reduction scan_in_chain;
// lines.c
enum { LINE_DATA_BYTES = 56, STAMPED_BYTES_MAX = 1 << 10 };
shm_reduction allreduce_in_lines;
// shares.c
shm_reduction reduce_in_shares;
// rings.c
shm_reduction reduce_in_rings;
// reproducible.c, which copies all ranks' vectors to the stack
enum { COPIED_VECTORS_BYTES = 16 << 10 };
shm_reduction reproducible_in_slots, reproducible_in_halves, reproducible_in_rounds;
