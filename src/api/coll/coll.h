// What the calls of the collectives share. The three forms of each differ only in their `struct mode`.
//
// A call whose arguments are refused here has not begun: it takes no turn, and may be made again.
#pragma once

#include "api/calls.h"
#include "api/checks.h"
#include "coll/begin.h"

struct mode {
    enum collective_form form;
    struct request **request;
};

#define BLOCKING ((struct mode){FORM_BLOCKING, NULL})
#define NONBLOCKING(request) ((struct mode){FORM_NONBLOCKING, request})
#define PERSISTENT(request) ((struct mode){FORM_PERSISTENT, request})

// A call's arguments for one side, not yet checked: of the plain, the v and the w forms.
#define EVEN(base, count, type) ((struct side){base, count, type, NULL})
#define UNEVEN(base, counts, displacements, type)                                                            \
    ((struct side){base, 0, type, &(struct blocks){counts, displacements, {NULL, NULL}}})
#define TYPED(base, counts, displacements, types)                                                            \
    ((struct side){base, 0, &builtin_types[TYPE_BYTE], &(struct blocks){counts, displacements, types}})

static inline struct side no_side(void)
{
    return side_of_bytes(NULL, 0);
}

static ALWAYS_INLINE status check_block(const struct side *side)
{
    return check_elements(side->base, side->count, side->type);
}

status check_any_blocks(struct side side, int count, bool typed);

// For a side with a block for each of `count` peers. `typed` says that it is of a w form.
static ALWAYS_INLINE status check_blocks(const struct side *side, int count, bool typed)
{
    bool is_plain = !side->blocks && count > 0 && side->type && (side->count | side->type->size) >> 16 == 0;
    return likely(is_plain) ? check_block(side) : check_any_blocks(*side, count, typed);
}

// For a root that is no peer's rank.
COLD status check_unusual_root(int root, const struct comm *comm);

static inline status check_root(int root, const struct comm *comm)
{
    return likely((unsigned)root < (unsigned)comm->peer_count) ? OK : check_unusual_root(root, comm);
}

static inline bool is_root(int root, const struct comm *comm)
{
    return root == (comm_is_inter(comm) ? MPI_ROOT : comm->rank);
}

COLD status refuse_in_place_across(void);

// Open MPI lets a few harmless mistakes pass. So does Dunlin, unless a program of another ABI handles errors
// and can be told.
bool overlooks_mistakes(struct comm *comm);

// For one such mistake: sending from the very memory that is received into, without saying MPI_IN_PLACE.
COLD status check_alias(struct comm *comm);

// Sets `in_place` if `base` is MPI_IN_PLACE, or names the same elements as `other`, which has been checked.
static ALWAYS_INLINE status find_in_place(const struct side *side, const struct side *other,
                                          struct comm *comm, bool *in_place)
{
    bool alias = side->base == other->base && side->type == other->type && side->count == other->count;
    *in_place = side->base == MPI_IN_PLACE;
    if (unlikely(comm_is_inter(comm)))
        return *in_place ? refuse_in_place_across() : OK;
    if (likely(!alias) || side_bytes(other) == 0)
        return OK;
    *in_place = true;
    return check_alias(comm);
}

static ALWAYS_INLINE status begin(struct mode mode, struct collective *call)
{
    call->form = mode.form;
    return collective_begin(call, mode.request);
}
