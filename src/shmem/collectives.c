// Collectives, each as its MPI counterpart on the communicator of a team or an active set.
// They return -1 for SHMEM_TEAM_INVALID.
#include "api/calls.h"
#include "base/memory.h"
#include "coll/coll.h"
#include "shmem/state.h"

#define BYTE (&builtin_types[TYPE_BYTE])

static struct comm *begin(struct call_scope *scope, const struct participants *who, size_t bytes)
{
    struct comm *comm = comm_of_participants(who);
    if (comm)
        scope_record_all(scope, comm, bytes);
    return comm;
}

// shmem_sync need not complete accesses, but does here. Programs are debugged on one host, where accesses are
// always complete, and come to rely on that.
int dunlin_shmem_barrier(struct entry entry, const struct participants *who)
{
    ENTER(entry);
    struct comm *comm = begin(&scope, who, 0);
    if (!comm)
        return -1;
    complete_accesses();
    must(api_barrier(comm));
    return 0;
}

// The root of an active set, unlike that of a team, gets no copy.
int dunlin_shmem_broadcast(struct entry entry, const struct participants *who, void *dest, const void *source,
                           size_t count, int root)
{
    ENTER(entry);
    size_t bytes = bytes_of(count, entry.routine->size);
    struct comm *comm = begin(&scope, who, bytes);
    if (!comm)
        return -1;
    must(api_bcast(root == comm->rank ? (void *)source : dest, (int64_t)bytes, BYTE, root, comm));
    if (root == comm->rank && !who->is_active_set && bytes > 0 && dest != source)
        move_bytes(dest, source, bytes);
    return 0;
}

// A source that overlaps the result, as when a program collects in place, is copied first.
static const void *apart_from(const void *dest, size_t dest_bytes, const void *source, size_t bytes,
                              void **copy)
{
    bool overlaps =
        (uintptr_t)source - (uintptr_t)dest < dest_bytes || (uintptr_t)dest - (uintptr_t)source < bytes;
    return overlaps && bytes > 0 ? *copy = duplicate(source, bytes) : source;
}

int dunlin_shmem_collect(struct entry entry, const struct participants *who, void *dest, const void *source,
                         size_t count)
{
    ENTER(entry);
    size_t bytes = bytes_of(count, entry.routine->size);
    struct comm *comm = begin(&scope, who, bytes);
    if (!comm)
        return -1;
    SCOPED void *copy = NULL;
    SCOPED int64_t *sizes = allocate((2 * (size_t)comm->size) * sizeof *sizes);
    int64_t *starts = sizes + comm->size, total = 0;
    must(coll_allgather(&bytes, sizeof bytes, sizes, comm));
    for (int i = 0; i < comm->size; total += sizes[i++])
        starts[i] = total;
    must(api_allgatherv(apart_from(dest, (size_t)total, source, bytes, &copy), (int64_t)bytes, BYTE, dest,
                        (struct numbers){sizes, true}, (struct numbers){starts, true}, BYTE, comm));
    return 0;
}

int dunlin_shmem_fcollect(struct entry entry, const struct participants *who, void *dest, const void *source,
                          size_t count)
{
    ENTER(entry);
    size_t bytes = bytes_of(count, entry.routine->size);
    struct comm *comm = begin(&scope, who, bytes);
    if (!comm)
        return -1;
    SCOPED void *copy = NULL;
    must(api_allgather(apart_from(dest, bytes * (size_t)comm->size, source, bytes, &copy), (int64_t)bytes,
                       BYTE, dest, (int64_t)bytes, BYTE, comm));
    return 0;
}

int dunlin_shmem_alltoall(struct entry entry, const struct participants *who, void *dest, const void *source,
                          ptrdiff_t dest_stride, ptrdiff_t source_stride, size_t count)
{
    ENTER(entry);
    size_t size = entry.routine->size, bytes = bytes_of(count, size);
    struct comm *comm = begin(&scope, who, bytes);
    if (!comm)
        return -1;
    if (dest_stride == 1 && source_stride == 1) {
        must(api_alltoall(source, (int64_t)bytes, BYTE, dest, (int64_t)bytes, BYTE, comm));
        return 0;
    }
    if (dest_stride < 1 || source_stride < 1)
        refuse("the strides are %td and %td, and must be at least 1", dest_stride, source_stride);
    struct datatype *sent = strided_type(size, source_stride), *received = strided_type(size, dest_stride);
    must(api_alltoall(source, (int64_t)count, sent, dest, (int64_t)count, received, comm));
    object_drop_handle(&sent->object);
    object_drop_handle(&received->object);
    return 0;
}

int dunlin_shmem_reduce(struct entry entry, const struct participants *who, void *dest, const void *source,
                        size_t count, int op)
{
    ENTER(entry);
    struct comm *comm = begin(&scope, who, bytes_of(count, entry.routine->size));
    if (!comm)
        return -1;
    must(api_allreduce(source == dest ? MPI_IN_PLACE : source, dest, (int64_t)count,
                       &builtin_types[entry.routine->type], &builtin_ops[op], comm));
    return 0;
}
