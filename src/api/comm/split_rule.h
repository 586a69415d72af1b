// Splits of a large communicator that need no allgather, because a rule gives every rank's colour.
//
// The ranks that have a colour are evenly spaced. They take the colours 0, 1, ... in turn, a block of ranks
// at a time, or all have one colour. Keys keep their order. One allreduce finds what the rule would have to
// be, and a second whether every rank follows it.
//
//   rank / 4    0 0 0 0 1 1 1 1 2 2      block 4, colours 3
//   rank % 3    0 1 2 0 1 2 0 1 2 0      block 1, colours 3
//   leaders     0 - - - 0 - - - 0 -      stride 4, colours 1
#pragma once

#include "base/compiler.h"

// One rank's arguments. A negative colour is none.
struct split_choice {
    int rank, colour, key;
};

// What the first allreduce finds, with MPI_MAX. The LOW values are complemented, so 0 stands for no rank.
enum {
    CLUE_LOW_RANK,
    CLUE_HIGH_RANK,
    CLUE_LOW_RANK_ABOVE_0,
    CLUE_LOW_RANK_OF_LATER_COLOUR,
    CLUE_LOW_COLOUR,
    CLUE_HIGH_COLOUR,
    CLUE_LOW_KEY,
    CLUE_HIGH_KEY,
    CLUE_SOME_RANK_IS_OUT,
    CLUES
};
void split_give_clues(struct split_choice choice, uint64_t clues[CLUES]);

struct split_rule {
    int first, stride, count; // the ranks that have a colour
    int block, colours;
    bool has_one_key;
    int turn; // of this rank's colour, from 0
};
struct split_rule split_guess_rule(const uint64_t clues[CLUES], int size, struct split_choice choice);

// The ways in which this rank breaks the rule, as bits that the second allreduce combines by OR.
unsigned split_objections(const struct split_rule *rule, struct split_choice choice);
bool split_rule_holds(unsigned objections);

// The number of ranks that have this rank's colour, and a rank_function that lists them.
int split_size(const struct split_rule *rule);
int split_rank_at(const void *rule, int index);
