#include "mpirun/job/output.h"

#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/job/patterns.h"
#include "mpirun/job/rank_files.h"
#include "mpirun/tree/tree.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { BACKLOG_BYTES = 1024 * 1024, NOBODY = -1, LAUNCHER = -2 };

struct sink {
    int descriptor;
    bool is_file, failed;
    int64_t unfinished_by; // whose line was written last, if it lacks its end
    struct evbuffer *queue;
    struct trigger writable;
};

static const char *const stream_names[] = {NULL, "stdout", "stderr"};
static const struct launch_plan *plan;
static const struct launch_options *options;
static struct sink own_sinks[3], *sinks[3]; // by stream; the two share a sink if they lead to the same place
static int32_t paused;
static const struct output_owner *owner;
static bool is_flushing;

// Each stream is paused separately, since a program that reads both may be waiting for data on the other.
static void note_backlog(void)
{
    size_t backlog = 0;
    int32_t pause = 0;
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        size_t bytes = evbuffer_get_length(sinks[stream]->queue);
        pause |= (bytes > (paused >> stream & 1 ? BACKLOG_BYTES / 4 : BACKLOG_BYTES)) << stream;
        backlog += bytes;
    }
    if (pause != paused) {
        paused = pause;
        tree_send(&(struct tree_packet){.kind = PACKET_PAUSE, .host = ALL_HOSTS, .value = pause});
    }
    if (backlog == 0 && is_flushing)
        owner->flushed();
}

static void give_up(struct sink *sink)
{
    int exit_status = errno == EPIPE ? 128 + SIGPIPE : 1;
    SCOPED char *why = format_string("cannot write to %s: %m", stream_names[sink->descriptor]);
    sink->failed = true;
    evbuffer_drain(sink->queue, SIZE_MAX);
    owner->failed(exit_status, "%s", why);
}

// The descriptor is shared with other programs, so it must stay blocking. But a pipe that polls as writable
// takes PIPE_BUF bytes at once, and no other writer's bytes come between them.
static ssize_t write_some(const struct sink *sink)
{
    if (sink->is_file)
        return evbuffer_write(sink->queue, sink->descriptor);
    if (poll(&(struct pollfd){.fd = sink->descriptor, .events = POLLOUT}, 1, 0) == 0) {
        errno = EAGAIN;
        return -1;
    }
    char data[PIPE_BUF];
    size_t bytes = (size_t)evbuffer_copyout(sink->queue, data, sizeof data);
    const char *last_newline = bytes == sizeof data ? memrchr(data, '\n', bytes) : NULL;
    ssize_t written = write(sink->descriptor, data, last_newline ? (size_t)(last_newline + 1 - data) : bytes);
    if (written > 0)
        evbuffer_drain(sink->queue, (size_t)written);
    return written;
}

static void flush(struct trigger *writable)
{
    struct sink *sink = container_of(writable, struct sink, writable);
    ssize_t written = 0;
    while (evbuffer_get_length(sink->queue) && written >= 0)
        written = write_some(sink);
    if (written < 0 && errno != EAGAIN)
        give_up(sink);
    if (evbuffer_get_length(sink->queue) == 0)
        trigger_cancel(writable);
    else if (!writable->event)
        trigger_when_writable(writable, sink->descriptor);
    note_backlog();
}

static void add_prefix(struct evbuffer *queue, int rank, int stream)
{
    if (options->timestamp_output) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        char text[32];
        strftime(text, sizeof text, "%F %T", localtime(&now.tv_sec));
        evbuffer_add_printf(queue, "[%s.%03ld] ", text, now.tv_nsec / 1000000);
    }
    if (options->tag_output) {
        evbuffer_add_printf(queue, "[1,%d]<%s>: ", rank, stream_names[stream]);
    } else if (options->line_pattern) {
        SCOPED char *label = pattern_expand(options->line_pattern, plan, rank);
        evbuffer_add(queue, label, strlen(label));
    }
}

static void write_lines(int stream, int rank, const char *data, size_t bytes)
{
    struct sink *sink = sinks[stream];
    if (sink->failed || bytes == 0)
        return;
    int64_t writer = rank == LAUNCHER ? LAUNCHER : (int64_t)rank * 3 + stream;
    bool prefixed =
        rank != LAUNCHER && (options->tag_output || options->line_pattern || options->timestamp_output);
    bool is_raw = settings.stream_buffering == 0 && !prefixed && rank != LAUNCHER;
    if (sink->unfinished_by != NOBODY && sink->unfinished_by != writer && !is_raw)
        evbuffer_add(sink->queue, "\n", 1);
    for (const char *end = data + bytes, *next; data < end; data = next) {
        const char *newline = prefixed ? memchr(data, '\n', (size_t)(end - data)) : NULL;
        next = newline ? newline + 1 : end;
        if (prefixed && sink->unfinished_by != writer)
            add_prefix(sink->queue, rank, stream);
        evbuffer_add(sink->queue, data, (size_t)(next - data));
        sink->unfinished_by = next[-1] == '\n' ? NOBODY : writer;
    }
    flush(&sink->writable);
}

bool output_write(const struct tree_packet *output)
{
    if (output->rank < 0 || output->rank >= plan->rank_count)
        return false;
    int stream = output->value == STDOUT_FILENO ? STDOUT_FILENO : STDERR_FILENO;
    status result = rank_files_append(output->rank, stream, output->data, output->bytes);
    if (!rank_files_take_all(stream) || result)
        write_lines(stream, output->rank, output->data, output->bytes);
    if (result)
        owner->failed(1, "%s", status_message(result));
    return true;
}

void output_print(const char *lines)
{
    write_lines(STDERR_FILENO, LAUNCHER, lines, strlen(lines));
}

void output_say(const char *format, ...)
{
    SCOPED char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    SCOPED char *line =
        format_string("dunlin: %s%s", text, *text && text[strlen(text) - 1] == '\n' ? "" : "\n");
    output_print(line);
}

int32_t output_terminal_size(void)
{
    struct winsize size = {0};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size))
        ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    return (int32_t)((uint32_t)size.ws_row << 16 | size.ws_col);
}

void output_flush(void)
{
    is_flushing = true;
    note_backlog();
}

void output_init(const struct launch_plan *job_plan, const struct output_owner *job_owner)
{
    owner = job_owner;
    plan = job_plan;
    options = &plan->options;
    struct stat facts[3] = {0};
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        fstat(stream, &facts[stream]);
        own_sinks[stream] = (struct sink){.descriptor = stream,
                                          .is_file = S_ISREG(facts[stream].st_mode),
                                          .unfinished_by = NOBODY,
                                          .queue = evbuffer_new(),
                                          .writable.run = flush};
        sinks[stream] = &own_sinks[stream];
    }
    if (facts[STDOUT_FILENO].st_dev == facts[STDERR_FILENO].st_dev &&
        facts[STDOUT_FILENO].st_ino == facts[STDERR_FILENO].st_ino)
        sinks[STDERR_FILENO] = sinks[STDOUT_FILENO];
}
