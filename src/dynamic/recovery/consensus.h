// Agreement among members that may die at any moment, after the early-returning agreement (ERA) of Herault
// and others. Every death must become known eventually, and no living member may be taken for dead. Nothing
// here waits or knows MPI.
//
// Votes are merged on their way up a tree, and the decision comes down it. A member's parent is its nearest
// living ancestor. If it has none, its parent is the lowest living member, which is the root.
//
//   all alive               after 1 has died        after 0 has died
//   0 -+- 1 --- 5..8        0 -+- 5..8              1 -+- 5..8
//      +- 2 --- 9..12          +- 2 --- 9..12          +- 2 --- 9..12
//      +- 3, 4 ...             +- 3, 4 ...             +- 3, 4 ...
//
// A member that gets a new parent repeats its vote there, or passes up the decision if it has one. So a new
// root decides anew only if no living member has decided. A member keeps its last decision for those that
// ask late, and needs no older one: each decision has the vote of every living member.
#pragma once

#include "base/list.h"

enum { CONSENSUS_RADIX = 4 };

struct vote {
    uint32_t flags[2]; // merged by AND
    uint32_t count;
    uint32_t dead[]; // ascending; each is 2 * member, plus UNACKNOWLEDGED
};
enum { UNACKNOWLEDGED = 1 }; // some voter has not acknowledged the death

static inline size_t vote_bytes(const struct vote *vote)
{
    return sizeof *vote + vote->count * sizeof *vote->dead;
}

// Replaces `*vote`, which is allocated, with one that also lists this death.
void vote_add_death(struct vote **vote, int member, bool is_acknowledged);

struct consensus {
    // The owner sets these before consensus_begin.
    int size, self;
    bool (*is_dead)(const struct consensus *consensus, int member);
    void (*send)(struct consensus *consensus, int to, uint64_t number, bool is_decision,
                 const struct vote *vote);

    uint64_t decided;           // how many agreements have ended, and so the next one's number
    struct vote *decision;      // of the last
    struct vote *own;           // NULL between agreements
    int has_vote, has_decision; // the parent that already has this member's vote, or its decision
    struct list ballots;        // votes that have come
};

void consensus_init(struct consensus *consensus);
void consensus_clear(struct consensus *consensus);

// These two take over the vote. An agreement may begin only when the last has been decided.
void consensus_begin(struct consensus *consensus, struct vote *vote);
void consensus_take(struct consensus *consensus, int from, uint64_t number, bool is_decision,
                    struct vote *vote);

// Call this after a death, to send the vote or decision to any new parent.
void consensus_review(struct consensus *consensus);
