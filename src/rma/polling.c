#include "rma/polling.h"

#include "base/clock.h"
#include "base/memory.h"
#include "engine/blocked.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

enum { CALLS_BETWEEN_CHECKS_MAX = 128, SAMPLES = 8, POLLED_BYTES_MAX = 64, SYNCED_BYTES_MAX = 1 << 20 };
static const int64_t SLOW_ITERATION = 10 * MILLISECOND, REPORT_INTERVAL = 100 * MILLISECOND;

struct polling polling;

// A loop may poll several places, so a sample counts as progress only if it is new. Old ones are kept in a
// bit set, which is cleared before it fills up.
static void note_finding(uint64_t digest)
{
    enum { BITS = 1 << 15, FINDINGS_MAX = BITS / 32 };
    static uint8_t seen[BITS / 8];
    static int findings;
    uint8_t *byte = &seen[digest % BITS / 8], bit = (uint8_t)(1 << digest % 8);
    if (*byte & bit)
        return;
    if (++findings % FINDINGS_MAX == 0)
        memset(seen, 0, sizeof seen);
    *byte |= bit;
    blocked_windows.changes++;
}

// `words` is padded with zeros.
static uint64_t digest_of(uint64_t seed, const uint64_t *words, int64_t bytes)
{
    for (int64_t done = 0; done < bytes; done += sizeof *words)
        seed = hash_mix(seed, *words++);
    return seed;
}

void polling_sample(uint64_t place, struct buffer result)
{
    uint64_t words[POLLED_BYTES_MAX / sizeof(uint64_t)] = {0};
    polling.samples_wanted--;
    if (result.bytes == 0 || result.bytes > POLLED_BYTES_MAX) {
        blocked_windows.changes++;
        return;
    }
    buffer_read(&result, 0, words, result.bytes);
    note_finding(digest_of(place, words, result.bytes));
}

// Reads through /proc, since other threads may be writing, and part of the window may not be host memory.
static bool copy_own_memory(void *to, const void *from, int64_t bytes)
{
    int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    if (memory < 0)
        return false;
    bool whole = pread(memory, to, (size_t)bytes, (off_t)(uintptr_t)from) == bytes;
    close(memory);
    return whole;
}

void polling_sample_memory(const struct window *window)
{
    const struct shared_block *whole = &window->whole_block;
    const void *base = whole->memory ? whole->memory : window->base;
    int64_t bytes = whole->memory ? (int64_t)whole->bytes : window->bytes;
    bool is_known = window->flavor != MPI_WIN_FLAVOR_DYNAMIC && bytes <= SYNCED_BYTES_MAX;
    SCOPED uint64_t *words =
        is_known ? allocate_zeroed((size_t)bytes / sizeof *words + 1, sizeof *words) : NULL;
    polling.wants_memory = false;
    if (is_known && copy_own_memory(words, base, bytes))
        note_finding(digest_of((uintptr_t)base, words, bytes));
    else
        blocked_windows.changes++;
}

// Hashing the window's memory is costly, so it starts only after several reports with no sign of progress.
static void report(void)
{
    enum { QUIET_BEFORE_MEMORY = 3, QUIET_BEFORE_TELLING = 5 };
    static uint64_t changes_seen, quiet_reports;
    quiet_reports = changes_seen == blocked_windows.changes ? quiet_reports + 1 : 0;
    changes_seen = blocked_windows.changes;
    if (quiet_reports >= QUIET_BEFORE_TELLING)
        blocked_polling(NULL);
    polling.samples_wanted = SAMPLES;
    polling.wants_memory = quiet_reports >= QUIET_BEFORE_MEMORY;
}

// A loop that keeps reading new values is not waiting for another rank, so it yields its core less often.
static bool is_at_work(void)
{
    enum { CHECKS_BETWEEN_YIELDS = 64 };
    static uint64_t changes_seen, checks;
    bool has_changed = changes_seen != blocked_windows.changes;
    changes_seen = blocked_windows.changes;
    polling.samples_wanted += polling.samples_wanted == 0;
    return has_changed && ++checks % CHECKS_BETWEEN_YIELDS != 0;
}

// A slow loop is checked on every iteration.
void polling_check(void)
{
    static int calls = 1;
    static int64_t checked, reported;
    int64_t now = clock_now();
    engine_idle_polls += (uint64_t)calls;
    calls = now - checked > SLOW_ITERATION ? 1 : (int)smaller(2 * (int64_t)calls, CALLS_BETWEEN_CHECKS_MAX);
    polling.calls_until_check = calls - 1;
    checked = now;
    if (now - reported >= REPORT_INTERVAL) {
        reported = now;
        report();
    }
    if (engine_progress() || !(engine_is_threaded || (job.oversubscribed && !is_at_work())))
        return;
    engine_unlock();
    sched_yield();
    engine_lock();
}
