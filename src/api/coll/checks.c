// The rarer checks of a collective's arguments.
#include "api/coll/coll.h"

#include <inttypes.h>

static status check_uneven_block(const struct side *side, int index, bool typed)
{
    int64_t count = numbers_get(side->blocks->counts, index);
    if (count < 0)
        return fail(MPI_ERR_COUNT, "count %d of the array is negative (%" PRId64 ")", index, count);
    struct side part = side_part(side, index);
    if (!part.type)
        return fail(MPI_ERR_TYPE, "datatype %d of the array is null, freed or invalid", index);
    // Only the w forms' displacements can be addresses.
    if (!typed || side->base == MPI_IN_PLACE)
        part.base = side->base;
    return check_block(&part);
}

status check_any_blocks(struct side side, int count, bool typed)
{
    const struct blocks *blocks = side.blocks;
    int64_t bytes = 0;
    // With no peers, the buffer is never looked at.
    TRY(check_block(count > 0 ? &side : &EVEN(&bytes, side.count, side.type)));
    if (!blocks) {
        if (__builtin_mul_overflow(side_bytes(&side), count, &bytes))
            return fail(MPI_ERR_COUNT, "%d blocks of %" PRId64 " bytes overflow 64 bits", count,
                        side_bytes(&side));
        return OK;
    }
    TRY(check_array(blocks->counts.at, count, "counts"));
    TRY(check_array(blocks->displacements.at, count, "displacements"));
    if (typed)
        TRY(check_array(blocks->types.at, count, "datatypes"));
    for (int i = 0; i < count; i++)
        TRY(check_uneven_block(&side, i, typed));
    return OK;
}

status check_unusual_root(int root, const struct comm *comm)
{
    char label[COMM_LABEL_BYTES];
    if (comm_is_inter(comm) && (root == MPI_ROOT || root == MPI_PROC_NULL))
        return OK;
    if (root == MPI_ROOT || root == MPI_PROC_NULL)
        return fail(MPI_ERR_ROOT, "the root is %s, which is only for intercommunicators",
                    root == MPI_ROOT ? "MPI_ROOT" : "MPI_PROC_NULL");
    return fail(MPI_ERR_ROOT, "the root is %d, but %s has %sranks 0 to %d", root, comm_label(comm, label),
                comm_is_inter(comm) ? "remote " : "", comm->peer_count - 1);
}

status refuse_in_place_across(void)
{
    return fail(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed on an intercommunicator");
}
