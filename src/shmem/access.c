// Puts, gets and atomics. Each call has a quick path for mapped memory, and one inside the core that checks,
// records and reaches every PE.
#include "rma/access.h"

#include "api/calls.h"
#include "rma/batch.h"
#include "shmem/remote.h"
#include "transport/shm/doorbell.h"

#include <stdlib.h>

_Static_assert((int)OP_SWAP_IF_EQUAL == (int)OP_COMPARE_AND_SWAP, "the bindings' name for it");

// A prime, so that a loop which reads several places has each of them sampled.
enum { READS_BETWEEN_CHECKS = 1021 };

static THREAD_LOCAL struct {
    int reads;
    bool has_written;
} since_check;

// ---- Mapped memory

static ALWAYS_INLINE char *mapped_at(const struct segment *segment, const void *address, int pe)
{
    char *base = likely(segment) ? segment->mapped[pe] : NULL;
    return likely(base) ? base + ((const char *)address - segment->base) : NULL;
}

// NULL if the call must enter the core. Otherwise `pe` becomes a number in the world.
static ALWAYS_INLINE char *map_quickly(shmem_ctx_t context, const void *address, size_t bytes, int *pe)
{
    int target = *pe;
    if (unlikely((unsigned)target >= atomic_load_explicit(&shmem.quick_pes, memory_order_acquire)))
        return NULL;
    if (unlikely(context != SHMEM_CTX_DEFAULT)) {
        const struct shmem_team *team =
            (uintptr_t)context < HANDLES_MAX ? shmem.contexts[(uintptr_t)context] : NULL;
        if (!team || target >= team->comm->size)
            return NULL;
        target = world_pe(team->comm, target);
    }
    char *mapped = mapped_at(segment_of(address, bytes), address, target);
    if (likely(mapped))
        *pe = target;
    return mapped;
}

// An absurd count gives SIZE_MAX, which fits no segment, so the call takes the slow path.
static ALWAYS_INLINE size_t quick_bytes(struct entry entry, size_t count)
{
    return likely(count >> 56 == 0) ? count * entry.routine->size : SIZE_MAX;
}

// memcpy may store a short value twice, which would undo what a PE that waits for it writes in between.
static ALWAYS_INLINE void copy(void *to, const void *from, size_t bytes)
{
    if (likely(bytes == 8))
        memcpy(to, from, 8);
    else if (bytes == 4)
        memcpy(to, from, 4);
    else if (bytes == 2)
        memcpy(to, from, 2);
    else if (bytes == 1)
        memcpy(to, from, 1);
    else if (bytes < LONG_COPY_BYTES_MIN || to == from)
        move_bytes(to, from, bytes);
    else
        long_copy(to, from, bytes);
}

// Wakes a PE only if it waits for a store to its memory, and not in any other call.
static NOINLINE void wake_if_watching(int pe)
{
    int local_rank = job.local_rank_of[pe];
    if (doorbell_is_armed(local_rank) && *(atomic_int *)mapped_at(shmem.segments, watchers, pe) > 0)
        doorbell_wake(local_rank);
}

static ALWAYS_INLINE void announce_store(int pe)
{
    if (doorbell_anyone_sleeps())
        wake_if_watching(pe);
}

static ALWAYS_INLINE void put_mapped(char *mapped, const void *source, size_t bytes, int pe)
{
    copy(mapped, source, bytes);
    since_check.has_written = true;
    announce_store(pe);
}

// A loop that polls memory must let others run, and is reported as stalled while it reads the same values.
static NOINLINE void check_polling(struct entry entry, const void *mapped, const void *value, size_t bytes)
{
    ENTER(entry);
    if (since_check.has_written)
        polling_note_write();
    polling_note_access((uintptr_t)mapped, buffer_of_bytes(value, (int64_t)bytes));
    engine_idle_polls += READS_BETWEEN_CHECKS;
    since_check.reads = since_check.has_written = 0;
    polling_check();
}

static ALWAYS_INLINE void count_read(struct entry entry, const void *mapped, const void *value, size_t bytes)
{
    if (unlikely(++since_check.reads == READS_BETWEEN_CHECKS))
        check_polling(entry, mapped, value, bytes);
}

static const struct datatype *word_of(size_t size)
{
    return &builtin_types[size == sizeof(uint32_t) ? TYPE_UINT32_T : TYPE_UINT64_T];
}

static ALWAYS_INLINE void update_mapped(char *mapped, size_t size, int op, const void *operands, void *old,
                                        int pe)
{
    bool is_bitwise = op == OP_BAND || op == OP_BOR || op == OP_BXOR;
    uint64_t unwanted;
    cpu_atomic_update(mapped, size == sizeof(uint32_t) ? sizeof(uint32_t) : sizeof(uint64_t), op,
                      unlikely(is_bitwise) ? op_kernel(&builtin_ops[op], word_of(size)) : NULL, operands,
                      old ? old : &unwanted);
    if (!old)
        since_check.has_written = true;
    if (op != OP_NO_OP)
        announce_store(pe);
}

// ---- Inside the core

size_t bytes_of(size_t count, size_t bytes_each)
{
    if (count >> 56)
        refuse("the number of elements is %td, which is negative or too large", (ptrdiff_t)count);
    return count * bytes_each;
}

// A target keeps the last datatype that it was sent, so one that is used again need not travel.
struct datatype *strided_type(size_t size, ptrdiff_t stride)
{
    static struct datatype *cache[16];
    int64_t extent = 0;
    if (__builtin_mul_overflow(stride, size, &extent))
        refuse("the stride %td is too large", stride);
    struct datatype **type = &cache[hash_mix(size, (uint64_t)stride) % LENGTH(cache)], *element = NULL;
    if (!*type || (*type)->size != (int64_t)size || (*type)->extent != extent) {
        if (*type)
            object_drop_handle(&(*type)->object);
        must(api_type_contiguous((int64_t)size, &builtin_types[TYPE_BYTE], &element, true));
        must(api_type_create_resized(element, 0, extent, type, true));
        must(api_type_commit(type));
        object_drop_handle(&element->object);
    }
    return datatype_add_handle(*type);
}

// Checks and records an access, and gives the PE's number in the world.
static int begin_access(struct call_scope *scope, shmem_ctx_t context, size_t bytes, int pe)
{
    const struct comm *comm = team_of_context(context)->comm;
    if (pe < 0 || pe >= comm->size)
        shmem_raise(fail(MPI_ERR_RANK, "the PE is %d, but %s has PEs 0 to %d", pe,
                         comm == shmem.world ? "the job" : "the context's team", comm->size - 1));
    scope_record_access(scope, world_pe(comm, pe), bytes);
    return world_pe(comm, pe);
}

static struct rma_access bytes_at(const struct segment *segment, const void *address, size_t bytes, int pe)
{
    return (struct rma_access){.window = segment->window,
                               .rank = pe,
                               .displacement = (const char *)address - segment->base,
                               .count = (int64_t)bytes,
                               .type = &builtin_types[TYPE_BYTE]};
}

static void put_bytes(void *dest, const void *source, size_t bytes, int pe, bool waits)
{
    if (bytes == 0)
        return;
    const struct segment *segment = segment_require(dest, bytes, "the destination");
    struct rma_access access = bytes_at(segment, dest, bytes, pe);
    if (segment->mapped[pe])
        put_mapped(mapped_at(segment, dest, pe), source, bytes, pe);
    else
        put_remote(&access, buffer_of_bytes(source, (int64_t)bytes), waits);
}

static void update(const void *dest, size_t size, int op, const void *operands, void *old, int pe, bool waits)
{
    const struct segment *segment = segment_require(dest, size, "the variable");
    if ((uintptr_t)dest % size != 0)
        refuse("the variable, at %p, is not aligned to its %zu bytes", dest, size);
    char *mapped = mapped_at(segment, dest, pe);
    int64_t operand_bytes = op == OP_NO_OP ? 0 : (int64_t)size * (op == OP_COMPARE_AND_SWAP ? 2 : 1);
    struct update update = {.op = op,
                            .element = word_of(size),
                            .operand = buffer_of_bytes(operands, operand_bytes),
                            .result = buffer_of_bytes(old, old ? (int64_t)size : 0)};
    if (mapped) {
        update_mapped(mapped, size, op, operands, old, pe);
        polling_note_access((uintptr_t)mapped, update.result);
        polling_count_iteration();
        return;
    }
    struct rma_access access = bytes_at(segment, dest, size, pe);
    must(rma_update(&access, &update));
    if (old && waits)
        must(epoch_flush(segment->window, pe, AT_ORIGIN));
}

void atomic_apply(const void *dest, size_t size, int op, const void *operands, void *old, int pe)
{
    update(dest, size, op, operands, old, pe, true);
}

// ---- Puts and gets

static NOINLINE void put_slowly(struct entry entry, shmem_ctx_t context, void *dest, const void *source,
                                size_t count, int pe)
{
    ENTER(entry);
    size_t bytes = bytes_of(count, entry.routine->size);
    put_bytes(dest, source, bytes, begin_access(&scope, context, bytes, pe), !entry.routine->is_nonblocking);
}

void dunlin_shmem_put(struct entry entry, shmem_ctx_t context, void *dest, const void *source, size_t count,
                      int pe)
{
    size_t bytes = quick_bytes(entry, count);
    char *mapped = map_quickly(context, dest, bytes, &pe);
    if (likely(mapped))
        put_mapped(mapped, source, bytes, pe);
    else
        put_slowly(entry, context, dest, source, count, pe);
}

static NOINLINE void get_slowly(struct entry entry, shmem_ctx_t context, void *dest, const void *source,
                                size_t count, int pe)
{
    ENTER(entry);
    size_t bytes = bytes_of(count, entry.routine->size);
    pe = begin_access(&scope, context, bytes, pe);
    if (bytes == 0)
        return;
    if (!segment_of(source, bytes) && static_data_is_constant(source, bytes)) {
        copy(dest, source, bytes);
        return;
    }
    const struct segment *segment = segment_require(source, bytes, "the source");
    struct rma_access access = bytes_at(segment, source, bytes, pe);
    struct buffer room = buffer_of_bytes(dest, (int64_t)bytes);
    const char *mapped = mapped_at(segment, source, pe);
    if (!mapped) {
        get_remote(&access, room, !entry.routine->is_nonblocking);
        return;
    }
    copy(dest, mapped, bytes);
    polling_note_access((uintptr_t)mapped, room);
    polling_count_iteration();
}

void dunlin_shmem_get(struct entry entry, shmem_ctx_t context, void *dest, const void *source, size_t count,
                      int pe)
{
    size_t bytes = quick_bytes(entry, count);
    const char *mapped = map_quickly(context, source, bytes, &pe);
    if (unlikely(!mapped)) {
        get_slowly(entry, context, dest, source, count, pe);
        return;
    }
    copy(dest, mapped, bytes);
    atomic_thread_fence(memory_order_acquire);
    count_read(entry, mapped, dest, bytes);
}

void dunlin_shmem_put_signal(struct entry entry, shmem_ctx_t context, void *dest, const void *source,
                             size_t count, uint64_t *signal, uint64_t value, int signal_op, int pe)
{
    size_t bytes = quick_bytes(entry, count);
    int op = signal_op == SHMEM_SIGNAL_SET ? OP_REPLACE : OP_SUM, target = pe;
    bool is_known = signal_op == SHMEM_SIGNAL_SET || signal_op == SHMEM_SIGNAL_ADD;
    char *mapped = map_quickly(context, dest, bytes, &target);
    char *mapped_signal = mapped ? mapped_at(segment_of(signal, sizeof value), signal, target) : NULL;
    if (likely(mapped_signal && is_known && (uintptr_t)signal % sizeof value == 0)) {
        copy(mapped, source, bytes);
        update_mapped(mapped_signal, sizeof value, op, &value, NULL, target);
        return;
    }
    ENTER(entry);
    if (!is_known)
        refuse("the operation is %d, and should be SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD", signal_op);
    bytes = bytes_of(count, entry.routine->size);
    pe = begin_access(&scope, context, bytes, pe);
    put_bytes(dest, source, bytes, pe, !entry.routine->is_nonblocking);
    if (bytes > 0 && !shmem.all_mapped)
        await_rdma(segment_of(dest, bytes)->window->members[pe]);
    atomic_apply(signal, sizeof value, op, &value, NULL, pe);
    batches_send();
}

static ALWAYS_INLINE void copy_strided(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                                       ptrdiff_t count, ptrdiff_t size)
{
    for (ptrdiff_t i = 0; i < count; i++)
        copy(to + i * to_stride * size, from + i * from_stride * size, (size_t)size);
}

static const struct segment *require_strided(const char *first, ptrdiff_t stride, size_t count, size_t size,
                                             const char *what)
{
    int64_t reach = 0;
    if (__builtin_mul_overflow(stride, (count - 1) * size, &reach) || reach == INT64_MIN)
        refuse("the stride %td is too large", stride);
    return segment_require((void *)((uintptr_t)first + (uintptr_t)smaller(reach, 0)),
                           (size_t)llabs(reach) + size, what);
}

void dunlin_shmem_strided(struct entry entry, shmem_ctx_t context, void *dest, const void *source,
                          ptrdiff_t dest_stride, ptrdiff_t source_stride, size_t count, int pe, bool puts)
{
    ENTER(entry);
    size_t size = entry.routine->size;
    pe = begin_access(&scope, context, bytes_of(count, size), pe);
    if (count == 0)
        return;
    const void *far = puts ? dest : source, *near = puts ? source : dest;
    ptrdiff_t far_stride = puts ? dest_stride : source_stride,
              near_stride = puts ? source_stride : dest_stride;
    const struct segment *segment =
        require_strided(far, far_stride, count, size, puts ? "the destination" : "the source");
    char *mapped = mapped_at(segment, far, pe);
    if (mapped) {
        char *to = puts ? mapped : dest;
        const char *from = puts ? source : mapped;
        if (size == 8)
            copy_strided(to, dest_stride, from, source_stride, (ptrdiff_t)count, 8);
        else
            copy_strided(to, dest_stride, from, source_stride, (ptrdiff_t)count, (ptrdiff_t)size);
        if (puts)
            announce_store(pe);
        return;
    }
    struct rma_access access = bytes_at(segment, far, count, pe);
    access.type = strided_type(size, far_stride);
    struct datatype *near_type = strided_type(size, near_stride);
    (puts ? put_remote : get_remote)(&access, buffer_of(near, (int64_t)count, near_type), true);
    object_drop_handle(&near_type->object);
    object_drop_handle(&access.type->object);
}

// ---- Atomics

static NOINLINE void update_slowly(struct entry entry, shmem_ctx_t context, const void *dest, int op,
                                   const void *operands, void *old, int pe)
{
    ENTER(entry);
    size_t size = entry.routine->size;
    update(dest, size, op, operands, old, begin_access(&scope, context, size, pe),
           !entry.routine->is_nonblocking);
}

void dunlin_shmem_atomic(struct entry entry, shmem_ctx_t context, const void *dest, int op,
                         const void *operands, void *old, int pe)
{
    size_t size = entry.routine->size;
    char *mapped = likely(((uintptr_t)dest & (size - 1)) == 0) ? map_quickly(context, dest, size, &pe) : NULL;
    if (unlikely(!mapped)) {
        update_slowly(entry, context, dest, op, operands, old, pe);
        return;
    }
    update_mapped(mapped, size, op, operands, old, pe);
    if (old)
        count_read(entry, mapped, old, size);
}
