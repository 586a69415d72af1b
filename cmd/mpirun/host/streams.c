#include "mpirun/host/streams.h"

#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/host/stdin.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum { READ_BYTES = 64 * 1024, LINE_BYTES_MAX = 1024 * 1024, PIPE_BYTES_MAX = 1024 * 1024 };
enum { STDIO_BLOCK_BYTES = 4096 };

// An unfinished line may be a prompt or a progress bar, so it waits only this long for its end.
static const double SECONDS_HELD_FOR_TERMINAL = 0.1, SECONDS_HELD_FOR_LOG = 2;

struct stream {
    int descriptor; // -1 when closed
    int rank, number;
    char *held; // an unfinished line
    size_t held_bytes;
    struct trigger ready, held_too_long;
};

static struct stream (*streams)[3]; // by local rank and descriptor; the input is in stdin.c
static int open_outputs;
static int32_t paused;
static struct trigger *all_closed;

static bool leads_to_terminal(const struct stream *stream)
{
    const struct launch_facts *facts = &host.launch.facts;
    return stream->number == STDOUT_FILENO ? facts->stdout_is_terminal : facts->stderr_is_terminal;
}

static bool is_paused(const struct stream *stream)
{
    return paused >> stream->number & 1;
}

static void hold(struct stream *stream, const char *data, size_t bytes)
{
    if (bytes == 0)
        return;
    stream->held = reallocate(stream->held, stream->held_bytes + bytes, 1);
    memcpy(stream->held + stream->held_bytes, data, bytes);
    stream->held_bytes += bytes;
}

static void forget_held(struct stream *stream)
{
    free(stream->held);
    stream->held = NULL;
    stream->held_bytes = 0;
    trigger_cancel(&stream->held_too_long);
}

static void close_stream(struct stream *stream)
{
    trigger_cancel(&stream->ready);
    close(stream->descriptor);
    stream->descriptor = -1;
}

// ---- Output

static void send_held(struct stream *stream)
{
    if (stream->held_bytes)
        host_send((struct tree_packet){.kind = PACKET_OUTPUT,
                                       .rank = stream->rank,
                                       .value = stream->number,
                                       .data = stream->held,
                                       .bytes = (uint32_t)stream->held_bytes});
    forget_held(stream);
}

static void on_held_too_long(struct trigger *trigger)
{
    // While paused, the rest of the line may be waiting in the pipe.
    struct stream *stream = container_of(trigger, struct stream, held_too_long);
    if (is_paused(stream))
        trigger_after(trigger, SECONDS_HELD_FOR_LOG);
    else
        send_held(stream);
}

// A line that was cut at the end of a stdio block is no prompt, so in the log of several ranks it waits for
// its end with no time limit.
static void limit_holding(struct stream *stream, bool follows_block)
{
    const struct launch_facts *facts = &host.launch.facts;
    if (stream->held_bytes >= LINE_BYTES_MAX || settings.stream_buffering == 0)
        send_held(stream);
    if (!stream->held_bytes || stream->held_too_long.event)
        return;
    if (leads_to_terminal(stream) || facts->rank_count == 1)
        trigger_after(&stream->held_too_long, SECONDS_HELD_FOR_TERMINAL);
    else if (!follows_block)
        trigger_after(&stream->held_too_long, SECONDS_HELD_FOR_LOG);
}

static void close_output(struct stream *stream)
{
    send_held(stream);
    close_stream(stream);
    open_outputs--;
}

// Returns how many bytes there were.
static size_t read_output(struct stream *stream)
{
    static char data[READ_BYTES];
    ssize_t got = read(stream->descriptor, data, sizeof data);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            close_output(stream);
        return 0;
    }
    const char *last_newline = memrchr(data, '\n', (size_t)got);
    size_t whole = last_newline ? (size_t)(last_newline + 1 - data) : 0;
    if (whole) {
        hold(stream, data, whole);
        send_held(stream);
    }
    hold(stream, data + whole, (size_t)got - whole);
    limit_holding(stream, whole && got % STDIO_BLOCK_BYTES == 0);
    return (size_t)got;
}

static void on_output(struct trigger *trigger)
{
    read_output(container_of(trigger, struct stream, ready));
    if (open_outputs == 0)
        all_closed->run(all_closed);
}

// Reads at most one pipeful, so that a process that is still writing cannot keep us here.
static void drain(struct stream *stream)
{
    for (size_t total = 0, got = 1; got && total < PIPE_BYTES_MAX && stream->descriptor >= 0; total += got)
        got = read_output(stream);
    send_held(stream);
}

void streams_drain(const struct rank *rank)
{
    drain(&streams[rank - host.ranks][STDOUT_FILENO]);
    drain(&streams[rank - host.ranks][STDERR_FILENO]);
}

static void watch_output(struct stream *stream)
{
    if (is_paused(stream))
        trigger_cancel(&stream->ready);
    else if (stream->descriptor >= 0)
        trigger_when_readable(&stream->ready, stream->descriptor);
}

void streams_pause(int32_t pause)
{
    if (pause == paused)
        return;
    paused = pause;
    for (int i = 0; i < host.rank_count; i++) {
        watch_output(&streams[i][STDOUT_FILENO]);
        watch_output(&streams[i][STDERR_FILENO]);
    }
}

bool streams_are_open(void)
{
    return open_outputs > 0;
}

void streams_close(void)
{
    for (int i = 0; i < host.rank_count; i++) {
        streams_drain(&host.ranks[i]);
        for (int number = STDOUT_FILENO; number <= STDERR_FILENO; number++)
            if (streams[i][number].descriptor >= 0)
                close_output(&streams[i][number]);
    }
}

// ---- Opening

static void resize(const struct stream *stream, int32_t size)
{
    if (leads_to_terminal(stream))
        ioctl(stream->descriptor, TIOCSWINSZ,
              &(struct winsize){.ws_row = (uint16_t)((uint32_t)size >> 16), .ws_col = (uint16_t)size});
}

void streams_resize(int32_t size)
{
    for (int i = 0; i < host.rank_count; i++)
        for (int number = STDOUT_FILENO; number <= STDERR_FILENO; number++)
            resize(&streams[i][number], size);
}

// A program whose output ends up on a terminal should see one, and so write each line at once.
static bool open_terminal(int ends[2])
{
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0)
        return false;
    struct termios modes;
    if (tcgetattr(ends[0], &modes) == 0 && unlockpt(ends[0]) == 0) {
        cfmakeraw(&modes);
        tcsetattr(ends[0], TCSANOW, &modes);
        ends[1] = ioctl(ends[0], TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
        if (ends[1] >= 0)
            return true;
    }
    close(ends[0]);
    return false;
}

// Returns the rank's end.
static int open_stream(struct stream *stream)
{
    int ends[2];
    if (!(leads_to_terminal(stream) && open_terminal(ends)) && pipe2(ends, O_CLOEXEC))
        return -1;
    stream->descriptor = ends[0];
    fcntl(stream->descriptor, F_SETFL, O_NONBLOCK);
    resize(stream, host.launch.facts.terminal_size);
    open_outputs++;
    watch_output(stream);
    return ends[1];
}

static int open_input(const struct rank *rank)
{
    const struct launch_facts *facts = &host.launch.facts;
    if (facts->stdin_rank != rank->number && facts->stdin_rank != STDIN_TO_ALL)
        return null_device();
    return facts->stdin_is_inherited ? STDIN_FILENO : stdin_open(rank);
}

bool streams_open(const struct rank *rank, int ends[3])
{
    struct stream *own = streams[rank - host.ranks];
    ends[0] = open_input(rank);
    ends[1] = open_stream(&own[STDOUT_FILENO]);
    ends[2] = host.launch.facts.merge_stderr ? ends[1] : open_stream(&own[STDERR_FILENO]);
    return ends[0] >= 0 && ends[1] >= 0 && ends[2] >= 0;
}

void streams_hand_over(const int ends[3])
{
    if (ends[0] != STDIN_FILENO && ends[0] != null_device())
        close(ends[0]);
    close(ends[1]);
    if (ends[2] != ends[1])
        close(ends[2]);
}

void streams_init(struct trigger *closed)
{
    all_closed = closed;
    streams = allocate_zeroed((size_t)host.rank_count, sizeof *streams);
    for (int i = 0; i < host.rank_count; i++)
        for (int number = STDOUT_FILENO; number <= STDERR_FILENO; number++)
            streams[i][number] = (struct stream){.descriptor = -1,
                                                 .rank = host.ranks[i].number,
                                                 .number = number,
                                                 .ready.run = on_output,
                                                 .held_too_long.run = on_held_too_long};
}
