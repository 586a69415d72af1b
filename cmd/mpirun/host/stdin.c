#include "mpirun/host/stdin.h"

#include "base/list.h"
#include "base/memory.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <unistd.h>

// With --stdin all, a rank may be this far behind before it holds up the others.
enum { LAG_MAX = 64 << 20 };
static const double SECONDS_BEFORE_WARNING = 10;

struct reader {
    struct list link;
    int rank, pipe;
    struct evbuffer *unread; // it shares its memory with the other readers'
    bool owes_answer;        // mpirun awaits its PACKET_INPUT_TAKEN
    struct trigger writable, stuck;
};

static struct list readers = EMPTY_LIST(readers);
static bool input_has_ended;

static bool has_many_readers(void)
{
    return host.launch.facts.stdin_rank == STDIN_TO_ALL && host.launch.facts.rank_count > 1;
}

static void answer(struct reader *reader, bool reads_on)
{
    if (reader->owes_answer)
        host_send((struct tree_packet){.kind = PACKET_INPUT_TAKEN, .rank = reader->rank, .value = reads_on});
    reader->owes_answer = false;
    trigger_cancel(&reader->stuck);
}

static void warn_of_reader(struct trigger *trigger)
{
    host_report(
        PACKET_WARNING, WARNING_STDIN,
        "rank %d on %s has left %d MB of standard input unread, and with --stdin all no rank gets more "
        "until it reads on or closes it",
        container_of(trigger, struct reader, stuck)->rank, host.name, LAG_MAX >> 20);
}

// The reader stays in the list until it has told mpirun that it reads no more, which may be in its answer to
// the next piece of input.
static void drop_reader(struct reader *reader)
{
    trigger_cancel(&reader->writable);
    close(reader->pipe);
    reader->pipe = -1;
    evbuffer_drain(reader->unread, SIZE_MAX);
}

static void serve(struct reader *reader)
{
    if (evbuffer_get_length(reader->unread) && evbuffer_write(reader->unread, reader->pipe) < 0 &&
        errno != EAGAIN)
        drop_reader(reader);
    size_t lag = evbuffer_get_length(reader->unread);
    if (lag == 0 && input_has_ended && reader->pipe >= 0)
        drop_reader(reader);
    else if (lag == 0)
        trigger_cancel(&reader->writable);
    else if (!reader->writable.event)
        trigger_when_writable(&reader->writable, reader->pipe);

    if (reader->pipe < 0 && reader->owes_answer)
        list_remove(&reader->link);
    if (lag <= (has_many_readers() ? LAG_MAX : 0))
        answer(reader, reader->pipe >= 0);
    else if (has_many_readers())
        trigger_after(&reader->stuck, SECONDS_BEFORE_WARNING);
}

static void on_writable(struct trigger *trigger)
{
    serve(container_of(trigger, struct reader, writable));
}

void stdin_forward(const char *data, size_t bytes)
{
    input_has_ended = bytes == 0;
    struct evbuffer *piece = evbuffer_new();
    if (bytes)
        evbuffer_add(piece, data, bytes);
    list_each_safely(link, &readers) {
        struct reader *reader = container_of(link, struct reader, link);
        reader->owes_answer = !input_has_ended;
        if (reader->pipe >= 0)
            evbuffer_add_buffer_reference(reader->unread, piece);
        serve(reader);
    }
    evbuffer_free(piece);
}

int stdin_open(const struct rank *rank)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return -1;
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    struct reader *reader = allocate(sizeof *reader);
    *reader = (struct reader){.rank = rank->number,
                              .pipe = ends[1],
                              .unread = evbuffer_new(),
                              .writable.run = on_writable,
                              .stuck.run = warn_of_reader};
    list_append(&readers, &reader->link);
    return ends[0];
}
