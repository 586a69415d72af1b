#include "api/checks.h"

#include <inttypes.h>

status check_rank(int rank, const struct comm *comm)
{
    char label[COMM_LABEL_BYTES];
    if (rank >= 0 && rank < comm->peer_count)
        return OK;
    if (rank < 0)
        return fail(MPI_ERR_RANK, "the rank is negative, and is not a constant that this call allows");
    return fail(MPI_ERR_RANK, "there is no rank %d: %s%s has ranks 0 to %d", rank,
                comm_is_inter(comm) ? "the remote group of " : "", comm_label(comm, label),
                comm->peer_count - 1);
}

status check_tag(int tag)
{
    return tag < 0 ? fail(MPI_ERR_TAG, "the tag is negative (%d)", tag) : OK;
}

status explain_bad_array(int64_t count, const char *of_what)
{
    if (count < 0)
        return fail(MPI_ERR_COUNT, "the number of %s is negative (%" PRId64 ")", of_what, count);
    return fail(MPI_ERR_ARG, "the array of %s is NULL, but should hold %" PRId64, of_what, count);
}

// Returns OK for the null buffers that are allowed: empty ones, and MPI_BOTTOM with absolute addresses.
status explain_bad_buffer(const void *base, int64_t count, const struct datatype *type)
{
    int64_t bytes = 0;
    if (count < 0)
        return fail(MPI_ERR_COUNT, "the count is negative (%" PRId64 ")", count);
    if (!type)
        return fail(MPI_ERR_TYPE, "the datatype is null, freed or invalid");
    if (!type->committed)
        return fail(MPI_ERR_TYPE, "the datatype has not been committed");
    if (__builtin_mul_overflow(count, type->size, &bytes))
        return fail(MPI_ERR_COUNT, "%" PRId64 " elements of %" PRId64 " bytes overflow 64 bits", count,
                    type->size);
    if (bytes > 0 && base == MPI_IN_PLACE)
        return fail(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer");
    if (bytes > 0 && !base && type->true_lower_bound == 0)
        return fail(MPI_ERR_BUFFER, "the buffer is NULL, but should hold %" PRId64 " bytes", bytes);
    return OK;
}
