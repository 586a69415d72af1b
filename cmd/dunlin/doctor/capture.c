#include "dunlin/doctor/capture.h"

#include "base/memory.h"
#include "mpirun/process.h"

#include <fcntl.h>
#include <unistd.h>

enum { PIECE_BYTES = 65536 };

int capture_open(struct capture *capture)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) || fcntl(ends[0], F_SETFL, O_NONBLOCK))
        die("cannot make a pipe: %s", describe_errno());
    *capture = (struct capture){.pipe = ends[0], .text = duplicate_string("")};
    return ends[1];
}

static void close_pipe(struct capture *capture)
{
    if (capture->pipe >= 0)
        close(capture->pipe);
    capture->pipe = -1;
}

void capture_read(struct capture *capture)
{
    while (capture->pipe >= 0) {
        capture->text = reallocate(capture->text, capture->bytes + PIECE_BYTES + 1, 1);
        ssize_t bytes = read(capture->pipe, capture->text + capture->bytes, PIECE_BYTES);
        if (bytes < 0)
            return;
        if (bytes == 0)
            close_pipe(capture);
        capture->bytes += (size_t)bytes;
        capture->text[capture->bytes] = '\0';
    }
}

struct strings capture_close(struct capture *capture)
{
    capture_read(capture);
    close_pipe(capture);
    SCOPED char *text = capture->text;
    capture->text = NULL;
    return text_split(text, "\n");
}
