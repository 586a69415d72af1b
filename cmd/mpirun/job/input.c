#include "mpirun/job/input.h"

#include "mpirun/tree/tree.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum { PIECE_BYTES = 64 * 1024 };
static const double SECONDS_BETWEEN_TRIES = 0.25;

static int readers_host, reader_count, still_taking;

static void pass_piece(struct trigger *trigger)
{
    // While other hosts are being started, what is typed may be a password for ssh.
    if (branches_are_awaited() && isatty(STDIN_FILENO)) {
        trigger_after(trigger, SECONDS_BETWEEN_TRIES);
        return;
    }
    // Files and /dev/null cannot be waited for, but are always ready.
    if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 0) {
        trigger_when_readable(trigger, STDIN_FILENO);
        return;
    }
    static char piece[PIECE_BYTES];
    ssize_t got = read(STDIN_FILENO, piece, sizeof piece);
    // What is typed while mpirun is in the background is meant for the shell.
    if (got < 0 && (errno == EAGAIN || (errno == EIO && isatty(STDIN_FILENO)))) {
        trigger_after(trigger, SECONDS_BETWEEN_TRIES);
        return;
    }
    trigger_cancel(trigger);
    still_taking = reader_count;
    tree_send(&(struct tree_packet){
        .kind = PACKET_INPUT, .host = readers_host, .data = piece, .bytes = (uint32_t)larger(got, 0)});
}

static struct trigger input_ready = {.run = pass_piece};

void input_start(int host, int readers)
{
    readers_host = host;
    reader_count = readers;
    pass_piece(&input_ready);
}

void input_taken(const struct tree_packet *taken)
{
    reader_count -= !taken->value;
    if (--still_taking == 0 && reader_count > 0)
        pass_piece(&input_ready);
}
