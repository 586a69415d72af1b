// Waiting for, and testing, the values of this PE's own variables.
#include "base/clock.h"
#include "engine/spin.h"
#include "shmem/state.h"

#include <inttypes.h>

atomic_int *watchers;

struct condition {
    int form, comparison;
    bool is_vector, is_signed;
    size_t size, count;
    const char *variables, *values;
    const int *excluded; // or NULL
    size_t *indices;

    size_t next;   // ALL: those before it have been met. ANY: where the search starts
    size_t result; // as the call returns it
    uint64_t seen; // the last value that was read
};

static ALWAYS_INLINE uint64_t element_at(const struct condition *condition, const char *array, size_t index)
{
    const void *element = array + index * condition->size;
    if (condition->size == sizeof(uint64_t))
        return atomic_load_explicit((const _Atomic uint64_t *)element, memory_order_acquire);
    if (condition->size == sizeof(uint32_t)) {
        uint32_t value = atomic_load_explicit((const _Atomic uint32_t *)element, memory_order_acquire);
        return condition->is_signed ? (uint64_t)(int32_t)value : value;
    }
    uint16_t value = atomic_load_explicit((const _Atomic uint16_t *)element, memory_order_acquire);
    return condition->is_signed ? (uint64_t)(int16_t)value : value;
}

static ALWAYS_INLINE uint64_t wanted_at(const struct condition *condition, size_t index)
{
    return element_at(condition, condition->values, condition->is_vector ? index : 0);
}

static ALWAYS_INLINE bool is_met_at(struct condition *condition, size_t index)
{
    enum { LESS = 1, EQUAL = 2, GREATER = 4 };
    static const uint8_t accepted[] = {
        [SHMEM_CMP_EQ] = EQUAL,        [SHMEM_CMP_NE] = LESS | GREATER, [SHMEM_CMP_GT] = GREATER,
        [SHMEM_CMP_LE] = LESS | EQUAL, [SHMEM_CMP_LT] = LESS,           [SHMEM_CMP_GE] = EQUAL | GREATER};
    uint64_t value = condition->seen = element_at(condition, condition->variables, index);
    uint64_t wanted = wanted_at(condition, index);
    bool is_less = condition->is_signed ? (int64_t)value < (int64_t)wanted : value < wanted;
    return accepted[condition->comparison] & (is_less ? LESS : value == wanted ? EQUAL : GREATER);
}

static bool counts(const struct condition *condition, size_t index)
{
    return !condition->excluded || !condition->excluded[index];
}

// A condition that has once been met stays met, whatever is stored afterwards.
static bool is_met(void *subject)
{
    struct condition *condition = subject;
    if (condition->form == ALL) {
        while (condition->next < condition->count &&
               (!counts(condition, condition->next) || is_met_at(condition, condition->next)))
            condition->next++;
        return (condition->result = condition->next == condition->count);
    }
    if (condition->result != (condition->form == ANY ? SIZE_MAX : 0))
        return true;
    bool is_empty = true;
    for (size_t step = 0, index = condition->next; step < condition->count; step++, index++) {
        index = index == condition->count ? 0 : index;
        is_empty &= !counts(condition, index);
        if (!counts(condition, index) || !is_met_at(condition, index))
            continue;
        if (condition->form == ANY) {
            condition->result = index;
            return true;
        }
        condition->indices[condition->result++] = index;
    }
    return is_empty || (condition->form == SOME && condition->result > 0);
}

static void describe(void *subject, FILE *out)
{
    static const char *const signs[] = {[SHMEM_CMP_EQ] = "==", [SHMEM_CMP_NE] = "!=", [SHMEM_CMP_GT] = ">",
                                        [SHMEM_CMP_LE] = "<=", [SHMEM_CMP_LT] = "<",  [SHMEM_CMP_GE] = ">="};
    const struct condition *condition = subject;
    size_t index = condition->form == ALL ? condition->next : 0;
    while (index < condition->count && !counts(condition, index))
        index++;
    if (index == condition->count)
        return;
    if (condition->count == 1)
        fputs("until its variable", out);
    else
        fprintf(out, "for %s of %zu variables, such as until number %zu",
                condition->form == ALL ? "all" : "one", condition->count, index);
    fprintf(out,
            condition->is_signed ? " is %s %" PRId64 "; it is %" PRId64
                                 : " is %s %" PRIu64 "; it is %" PRIu64,
            signs[condition->comparison], wanted_at(condition, index),
            element_at(condition, condition->variables, index));
}

// A store through shmem_ptr or by RDMA wakes nobody, so the waiter's sleeps are short.
static bool is_over_after_nap(void *subject)
{
    const struct wait *wait = subject;
    engine_limit_sleep(MILLISECOND);
    return wait->is_over(wait->subject);
}

static void describe_inner(void *subject, FILE *out)
{
    const struct wait *wait = subject;
    wait->describe(wait->subject, out);
}

void await_store(const struct wait *wait)
{
    atomic_store_explicit(watchers, atomic_load_explicit(watchers, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    engine_wait(
        &(struct wait){.is_over = is_over_after_nap, .describe = describe_inner, .subject = (void *)wait});
    atomic_store_explicit(watchers, atomic_load_explicit(watchers, memory_order_relaxed) - 1,
                          memory_order_relaxed);
}

static NOINLINE void watch_in_core(struct entry entry, struct condition *condition, bool waits)
{
    ENTER(entry);
    if ((unsigned)condition->comparison > SHMEM_CMP_GE)
        refuse("the comparison is %d, which is none of the SHMEM_CMP_ constants", condition->comparison);
    if (condition->count > 0)
        segment_require(condition->variables, bytes_of(condition->count, condition->size), "the variable");
    scope_record(&scope, !waits);
    struct wait wait = {.is_over = is_met, .describe = describe, .subject = condition};
    if (waits)
        await_store(&wait);
    else
        engine_poll(&wait);
}

// Where packets arrive, the variables are read under the lock, so never while the progress thread copies.
static ALWAYS_INLINE void watch(struct entry entry, struct condition *condition, bool waits)
{
    bool is_quick = atomic_load_explicit(&shmem.quick_pes, memory_order_acquire) && shmem.all_mapped &&
                    (unsigned)condition->comparison <= SHMEM_CMP_GE && condition->count >> 56 == 0 &&
                    segment_of(condition->variables, condition->count * condition->size);
    for (int looks = waits && !job.oversubscribed ? PAUSED_LOOKS : 1; is_quick && looks > 0; looks--) {
        if (is_met(condition))
            return;
        if (looks > 1)
            spin_pause();
    }
    watch_in_core(entry, condition, waits);
}

static ALWAYS_INLINE size_t compare(struct entry entry, int form, const volatile void *variables,
                                    size_t count, size_t *indices, const int *excluded, int comparison,
                                    const void *values, bool waits)
{
    // A search for any variable starts at a new place each time, so that no ready variable is starved.
    static THREAD_LOCAL uint64_t searches;
    bool is_any = (form & ~VECTOR) == ANY;
    struct condition condition = {.form = form & ~VECTOR,
                                  .comparison = comparison,
                                  .is_vector = form & VECTOR,
                                  .is_signed =
                                      builtin_types[entry.routine->type].arithmetic == ARITHMETIC_SIGNED,
                                  .size = entry.routine->size,
                                  .count = count,
                                  .variables = (const char *)variables,
                                  .values = values,
                                  .excluded = excluded,
                                  .indices = indices,
                                  .next = is_any && count ? hash_mix(0, searches++) % count : 0,
                                  .result = is_any ? SIZE_MAX : 0};
    watch(entry, &condition, waits);
    return condition.result;
}

size_t dunlin_shmem_wait(struct entry entry, int form, const volatile void *variables, size_t count,
                         size_t *indices, const int *excluded, int comparison, const void *values)
{
    return compare(entry, form, variables, count, indices, excluded, comparison, values, true);
}

size_t dunlin_shmem_test(struct entry entry, int form, const volatile void *variables, size_t count,
                         size_t *indices, const int *excluded, int comparison, const void *values)
{
    return compare(entry, form, variables, count, indices, excluded, comparison, values, false);
}

uint64_t dunlin_shmem_signal_wait(struct entry entry, const uint64_t *signal, int comparison, uint64_t value)
{
    struct condition condition = {.form = ALL,
                                  .comparison = comparison,
                                  .size = sizeof value,
                                  .count = 1,
                                  .variables = (const char *)signal,
                                  .values = (const char *)&value};
    watch(entry, &condition, true);
    return condition.seen;
}

uint64_t dunlin_shmem_signal_fetch(struct entry entry, const uint64_t *signal)
{
    uint64_t value = 0;
    dunlin_shmem_atomic(entry, SHMEM_CTX_DEFAULT, signal, OP_NO_OP, &value, &value, job.rank);
    return value;
}
