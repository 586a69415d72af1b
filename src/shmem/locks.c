// The queue lock of Mellor-Crummey and Scott. Each PE waits on its own memory, so waiting costs no traffic
// and a lock that is never cleared is a deadlock that can be proved.
//
//   the program's long:  | tail, used on one PE only | own: CLAIMED, GRANTED, the next PE + 1 |
#include "shmem/state.h"

enum { CLAIMED = 1 << 30, GRANTED = 1 << 29, NEXT = GRANTED - 1 };

struct queue_lock {
    uint32_t *tail, *own;
    int home; // the PE whose tail counts
};

static struct queue_lock lock_at(volatile long *address)
{
    const struct segment *segment = segment_require(address, sizeof *address, "the lock");
    size_t index = (size_t)((char *)address - segment->base) / sizeof *address;
    return (struct queue_lock){(uint32_t *)address, (uint32_t *)address + 1, (int)(index % (size_t)job.size)};
}

static uint32_t fetch_and_apply(uint32_t *word, int op, uint32_t value, uint32_t expected, int pe)
{
    uint32_t old = 0;
    atomic_apply(word, sizeof old, op, (uint32_t[]){value, expected}, &old, pe);
    return old;
}

static void add_to(uint32_t *word, uint32_t value, int pe)
{
    atomic_apply(word, sizeof value, OP_SUM, &value, NULL, pe);
}

struct shmem_lock_wait {
    _Atomic uint32_t *own;
    uint32_t bits; // 0: until the word is clear
    int ahead;
};

static bool has_bits(void *subject)
{
    const struct shmem_lock_wait *wait = subject;
    return wait->bits ? *wait->own & wait->bits : *wait->own == 0;
}

static void describe(void *subject, FILE *out)
{
    const struct shmem_lock_wait *wait = subject;
    if (wait->bits == GRANTED)
        fprintf(out, "for PE %d to clear the lock", wait->ahead);
    else
        fputs(wait->bits ? "for the next PE to join the lock's queue"
                         : "for a lock that this PE has already set, or that did not start as 0",
              out);
}

static void await_bits(struct queue_lock lock, uint32_t bits, int ahead)
{
    struct shmem_lock_wait wait = {(_Atomic uint32_t *)lock.own, bits, ahead};
    await_store(&(struct wait){.is_over = has_bits, .describe = describe, .subject = &wait});
}

// Without `waits`, returns 1 if the lock is already held.
int dunlin_shmem_set_lock(struct entry entry, volatile long *address, bool waits)
{
    ENTER(entry);
    scope_record(&scope, false);
    struct queue_lock lock = lock_at(address);
    _Atomic uint32_t *own = (_Atomic uint32_t *)lock.own;
    // A PE has one place in the queue, which its threads take in turn.
    if (*own && !waits)
        return 1;
    if (*own)
        await_bits(lock, 0, 0);
    *own = CLAIMED;
    uint32_t last = fetch_and_apply(lock.tail, waits ? OP_REPLACE : OP_SWAP_IF_EQUAL, (uint32_t)job.rank + 1,
                                    0, lock.home);
    if (last > (uint32_t)job.size)
        refuse("the lock holds %#x, and must be 0 on all PEs before its first use", last);
    if (last && !waits) {
        *own = 0;
        return 1;
    }
    if (last) {
        scope_await(&scope, (int)last - 1);
        add_to(lock.own, (uint32_t)job.rank + 1, (int)last - 1);
        await_bits(lock, GRANTED, (int)last - 1);
    }
    return 0;
}

void dunlin_shmem_clear_lock(struct entry entry, volatile long *address)
{
    ENTER(entry);
    scope_record(&scope, false);
    struct queue_lock lock = lock_at(address);
    _Atomic uint32_t *own = (_Atomic uint32_t *)lock.own;
    uint32_t self = (uint32_t)job.rank + 1;
    if (!(*own & CLAIMED))
        refuse("PE %d does not hold the lock", job.rank);
    uint32_t next = *own & NEXT;
    // The release need not wait for the accesses if they are sure to arrive before it.
    if (!accesses_precede_atomics_at(next ? (int)next - 1 : lock.home))
        complete_accesses();
    if (next || fetch_and_apply(lock.tail, OP_SWAP_IF_EQUAL, 0, self, lock.home) != self) {
        await_bits(lock, NEXT, 0);
        add_to(lock.own, GRANTED, (int)(*own & NEXT) - 1);
    }
    complete_accesses();
    *own = 0;
    engine_notify();
}
