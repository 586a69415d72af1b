// The barrier, and the collectives that only move data.
#include "api/coll/coll.h"

// ---- With a root, or no data

static ALWAYS_INLINE status barrier(enum collective_kind kind, struct comm *comm, struct mode mode)
{
    struct collective call;
    call_init(&call, kind, no_side(), no_side(), NO_ROOT, comm);
    return begin(mode, &call);
}

static ALWAYS_INLINE status bcast(enum collective_kind kind, struct side data, int root, struct comm *comm,
                                  struct mode mode)
{
    TRY(check_root(root, comm));
    if (unlikely(root == MPI_PROC_NULL))
        data = no_side();
    TRY(check_block(&data));
    struct collective call;
    call_init(&call, kind, data, data, root, comm);
    return begin(mode, &call);
}

// Every rank has `one` block, and the root has `all`. A side that is not significant on this rank is emptied.
static ALWAYS_INLINE status check_rooted(struct side *one, struct side *all, int root, struct comm *comm,
                                         bool *in_place)
{
    TRY(check_root(root, comm));
    if (root < 0)
        *one = no_side();
    if (!is_root(root, comm)) {
        *all = no_side();
        return check_block(one);
    }
    TRY(check_blocks(all, comm->peer_count, false));
    if (comm_is_inter(comm))
        return OK;
    struct side own = side_part(all, comm->rank);
    TRY(find_in_place(one, &own, comm, in_place));
    if (*in_place)
        *one = own;
    return check_block(one);
}

static ALWAYS_INLINE status rooted(enum collective_kind kind, struct side send, struct side receive, int root,
                                   struct comm *comm, struct mode mode)
{
    bool gathers = kind == COLL_GATHER || kind == COLL_GATHERV, in_place = false;
    TRY(check_rooted(gathers ? &send : &receive, gathers ? &receive : &send, root, comm, &in_place));
    struct collective call;
    call_init(&call, kind, send, receive, root, comm);
    call.in_place = in_place;
    if (kind == COLL_GATHERV || kind == COLL_SCATTERV || comm_is_inter(comm))
        call.bytes = SIZE_VARIES;
    else if (!gathers && root != comm->rank)
        call.bytes = side_bytes(&receive);
    return begin(mode, &call);
}

// ---- From every rank to every rank, or to its neighbours

static ALWAYS_INLINE status allgather(enum collective_kind kind, struct side send, struct side receive,
                                      struct comm *comm, struct mode mode)
{
    bool in_place = false;
    TRY(check_blocks(&receive, comm->peer_count, false));
    struct side own = comm_is_inter(comm) ? no_side() : side_part(&receive, comm->rank);
    TRY(find_in_place(&send, &own, comm, &in_place));
    if (in_place)
        send = own;
    TRY(check_block(&send));

    struct collective call;
    call_init(&call, kind, send, receive, NO_ROOT, comm);
    call.in_place = in_place;
    call.bytes = comm_is_inter(comm) ? SIZE_VARIES : side_bytes(&receive);
    for (int rank = 0; receive.blocks && !comm_is_inter(comm) && rank < comm->size; rank++)
        call.bytes += numbers_get(receive.blocks->counts, rank) * receive.type->size;
    return begin(mode, &call);
}

// Uneven blocks may share a base without overlapping, so they count as aliased only if their arrays are too.
static bool has_same_arrays(const struct blocks *a, const struct blocks *b)
{
    return a->counts.at == b->counts.at && a->displacements.at == b->displacements.at &&
           a->types.at == b->types.at;
}

static ALWAYS_INLINE status alltoall(enum collective_kind kind, struct side send, struct side receive,
                                     struct comm *comm, struct mode mode)
{
    bool in_place = false;
    TRY(check_blocks(&receive, comm->peer_count, kind == COLL_ALLTOALLW));
    TRY(find_in_place(&send, &receive, comm, &in_place));
    if (send.blocks && send.base && send.base == receive.base && send.type == receive.type &&
        !comm_is_inter(comm) && has_same_arrays(send.blocks, receive.blocks))
        in_place = true;
    if (in_place)
        send = receive;
    else
        TRY(check_blocks(&send, comm->peer_count, kind == COLL_ALLTOALLW));

    struct collective call;
    call_init(&call, kind, send, receive, NO_ROOT, comm);
    call.in_place = in_place;
    if (kind != COLL_ALLTOALL || comm_is_inter(comm))
        call.bytes = SIZE_VARIES;
    return begin(mode, &call);
}

static status with_neighbours(enum collective_kind kind, struct side send, struct side receive,
                              struct comm *comm, struct mode mode)
{
    const struct neighbours *neighbours = comm_neighbours(comm);
    char label[COMM_LABEL_BYTES];
    if (!neighbours)
        return fail(MPI_ERR_TOPOLOGY, "%s has no topology", comm_label(comm, label));
    TRY(check_blocks(&send, neighbours->destination_count, kind == COLL_NEIGHBOR_ALLTOALLW));
    TRY(check_blocks(&receive, neighbours->source_count, kind == COLL_NEIGHBOR_ALLTOALLW));
    return begin(mode, &(struct collective){.comm = comm,
                                            .kind = kind,
                                            .root = NO_ROOT,
                                            .bytes = SIZE_VARIES,
                                            .send = send,
                                            .receive = receive});
}

#include "api/coll_moves.inc"
