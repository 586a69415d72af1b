#include "shmem/remote.h"

#include "rma/batch.h"
#include "rma/rdma.h"

// How many fences there have been, and after how many of them all accesses were completed.
static struct {
    uint64_t fences, fences_completed;
    uint64_t gets_begun, gets_completed; // likewise for nonblocking gets
} counts;

struct departure {
    const struct window_member *target;
    uint64_t sent, rdma_started;
};

static bool has_departed(void *subject)
{
    const struct departure *departure = subject;
    const struct outgoing *outgoing = &departure->target->outgoing;
    return outgoing->departed >= departure->sent && outgoing->rdma_done >= departure->rdma_started;
}

static void describe_departure(void *subject, FILE *out)
{
    fprintf(out, "for data to leave for PE %d", ((struct departure *)subject)->target->rank);
}

// Unlike a flush, this waits for no reply.
static void await_departure(const struct window_member *target, bool with_rdma)
{
    struct departure departure = {target, target->outgoing.sent,
                                  with_rdma ? target->outgoing.rdma_started : 0};
    if (!has_departed(&departure))
        engine_wait(
            &(struct wait){.is_over = has_departed, .describe = describe_departure, .subject = &departure});
}

// Packets arrive in order, but a long put by RDMA could overtake those from before a fence.
void put_remote(const struct rma_access *access, struct buffer data, bool waits)
{
    enum { COPIED_BYTES_MAX = 4096 }; // RDMA works on a copy of a put as short as this
    if (data.bytes >= RDMA_BYTES_MIN && counts.fences != counts.fences_completed &&
        rdma_reaches(comm_peer(shmem.world, access->rank)))
        complete_accesses();
    must(rma_put(access, &data));
    if (waits)
        await_departure(access->window->members[access->rank], data.bytes > COPIED_BYTES_MAX);
}

void await_rdma(const struct window_member *target)
{
    if (target && target->outgoing.rdma_done < target->outgoing.rdma_started)
        await_departure(target, true);
}

void get_remote(const struct rma_access *access, struct buffer room, bool waits)
{
    must(rma_get(access, &room));
    counts.gets_begun += !waits;
    if (waits)
        must(epoch_flush(access->window, access->rank, AT_ORIGIN));
}

// ---- Order and completion. All contexts share the windows, so these act on all of them.

void complete_accesses(void)
{
    uint64_t fences_before = counts.fences, gets_before = counts.gets_begun;
    for (int i = 0; !shmem.all_mapped && i < shmem.segment_count; i++)
        if (shmem.segments[i].window->contacted)
            must(epoch_flush_all(shmem.segments[i].window, AT_TARGET));
    counts.fences_completed = fences_before;
    counts.gets_completed = gets_before;
    atomic_thread_fence(memory_order_seq_cst);
}

bool accesses_precede_atomics_at(int pe)
{
    if (shmem.segments[0].mapped[pe] || rdma_is_in_hardware() || counts.gets_completed != counts.gets_begun)
        return false;
    for (int i = 0; i < shmem.segment_count; i++) {
        for (const struct window_member *target = shmem.segments[i].window->contacted; target;
             target = target->outgoing.next_contacted) {
            const struct outgoing *outgoing = &target->outgoing;
            if (outgoing->rdma_done < outgoing->rdma_started ||
                (target->rank != pe && (outgoing->operations > 0 || outgoing->unconfirmed)))
                return false;
        }
    }
    return true;
}

static NOINLINE void order_slowly(struct entry entry, shmem_ctx_t context, bool completes)
{
    ENTER(entry);
    if (!context)
        return;
    team_of_context(context);
    scope_record(&scope, false);
    // With an adapter, any later put may go by RDMA.
    if (completes || (!shmem.all_mapped && rdma_is_in_hardware())) {
        complete_accesses();
        return;
    }
    counts.fences++;
    batches_send(); // what follows a fence is often a flag that another PE waits for
    for (int i = 0; !shmem.all_mapped && i < shmem.segment_count; i++)
        for (struct window_member *target = shmem.segments[i].window->contacted; target;
             target = target->outgoing.next_contacted)
            await_rdma(target);
    atomic_thread_fence(memory_order_release);
}

static ALWAYS_INLINE bool needs_only_cpu_fence(void)
{
    return likely(atomic_load_explicit(&shmem.quick_pes, memory_order_acquire) && shmem.all_mapped);
}

void dunlin_shmem_fence(struct entry entry, shmem_ctx_t context)
{
    if (needs_only_cpu_fence())
        atomic_thread_fence(memory_order_release);
    else
        order_slowly(entry, context, false);
}

void dunlin_shmem_quiet(struct entry entry, shmem_ctx_t context)
{
    if (needs_only_cpu_fence())
        atomic_thread_fence(memory_order_seq_cst);
    else
        order_slowly(entry, context, true);
}
