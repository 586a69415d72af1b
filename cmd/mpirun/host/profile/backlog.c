#include "mpirun/host/profile/backlog.h"

#include "base/memory.h"
#include "mpirun/host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

// A rank that makes fewer calls than this needs no file.
enum { SLICES_WORTH_STORING = SLICES_MAX / 8 };

static size_t count_ring(struct profile_buffer *profile)
{
    uint64_t count = atomic_load_explicit(&profile->slices_written, memory_order_acquire) -
                     atomic_load_explicit(&profile->slices_read, memory_order_relaxed);
    return count <= SLICES_MAX ? count : 0;
}

static void copy_ring(struct profile_buffer *profile, struct trace_slice *slices, size_t count)
{
    uint64_t first = atomic_load_explicit(&profile->slices_read, memory_order_relaxed);
    for (size_t i = 0; i < count; i++)
        slices[i] = profile->slices[(first + i) % SLICES_MAX];
}

// Slots are freed in batches: given one at a time, a rank that outruns the daemon would fill each with a gap.
static void free_ring(struct profile_buffer *profile, size_t count)
{
    atomic_fetch_add_explicit(&profile->slices_read, count, memory_order_release);
}

static int open_nameless_file(void)
{
    const char *folder = getenv("TMPDIR");
    SCOPED char *path = format_string("%s/dunlin-trace-XXXXXX", folder && *folder ? folder : "/tmp");
    int file = mkostemp(path, O_CLOEXEC);
    if (file >= 0)
        unlink(path);
    return file;
}

static bool store(struct trace_backlog *backlog, const struct trace_slice *slices, size_t count)
{
    if (backlog->file < 0)
        backlog->file = open_nameless_file();
    size_t bytes = count * sizeof *slices;
    if (backlog->file < 0 || write(backlog->file, slices, bytes) != (ssize_t)bytes)
        return false;
    backlog->stored += (int64_t)count;
    return true;
}

bool backlog_set_aside(struct trace_backlog *backlog, struct profile_buffer *profile, int64_t limit)
{
    static struct trace_slice slices[SLICES_MAX];
    size_t count = count_ring(profile);
    if (backlog->has_failed || count < SLICES_WORTH_STORING)
        return !backlog->has_failed;
    copy_ring(profile, slices, count);
    if (backlog->stored >= limit)
        for (size_t i = 0; i < count; i++)
            gap_widen(&backlog->surplus, &slices[i]);
    else
        backlog->has_failed = !store(backlog, slices, count);
    if (!backlog->has_failed)
        free_ring(profile, count);
    return !backlog->has_failed;
}

static size_t take_from_file(struct trace_backlog *backlog, struct trace_slice *slices)
{
    const int64_t each = sizeof *slices, count = smaller(backlog->stored - backlog->taken, SLICES_AT_ONCE);
    if (count == 0)
        return 0;
    if (pread(backlog->file, slices, (size_t)(count * each), backlog->taken * each) != count * each) {
        host_report(PACKET_WARNING, false, "the trace lacks calls that %s set aside and cannot read back: %s",
                    host.name, strerror(errno));
        backlog->taken = backlog->stored;
        return 0;
    }
    backlog->taken += count;
    return (size_t)count;
}

size_t backlog_take(struct trace_backlog *backlog, struct profile_buffer *profile,
                    struct trace_slice slices[SLICES_AT_ONCE])
{
    size_t count = take_from_file(backlog, slices);
    if (count > 0)
        return count;
    if (backlog->surplus.calls) {
        slices[0] = backlog->surplus;
        backlog->surplus.calls = 0;
        return 1;
    }
    count = (size_t)smaller((int64_t)count_ring(profile), SLICES_AT_ONCE);
    copy_ring(profile, slices, count);
    free_ring(profile, count);
    return count;
}

void backlog_close(struct trace_backlog *backlog)
{
    if (backlog->file >= 0)
        close(backlog->file);
}
