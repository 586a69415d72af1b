#include "base/note.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union file_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(NOTE_FILES_MAX * sizeof(int))];
};

bool note_send(int socket, const struct note *note)
{
    int32_t head[] = {note->kind, note->value};
    struct iovec parts[] = {{head, sizeof head},
                            {(void *)note->data, (size_t)smaller((int64_t)note->bytes, NOTE_BYTES_MAX)}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = LENGTH(parts)};
    union file_space space = {.bytes = {0}};
    if (note->file_count) {
        size_t bytes = (size_t)note->file_count * sizeof(int);
        space.header.cmsg_len = CMSG_LEN(bytes);
        space.header.cmsg_level = SOL_SOCKET;
        space.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&space.header), note->files, bytes);
        message.msg_control = &space;
        message.msg_controllen = CMSG_SPACE(bytes);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0;
}

enum note_outcome note_receive(int socket, struct note *note)
{
    static _Alignas(8) char data[NOTE_BYTES_MAX + 1];
    int32_t head[2];
    struct iovec parts[] = {{head, sizeof head}, {data, NOTE_BYTES_MAX}};
    union file_space space;
    struct msghdr message = {
        .msg_iov = parts, .msg_iovlen = LENGTH(parts), .msg_control = &space, .msg_controllen = sizeof space};
    ssize_t got = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    // If the peer closed with notes unread, recvmsg reports ECONNRESET once, ahead of the peer's last notes.
    if (got < 0 && errno == ECONNRESET)
        got = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got < (ssize_t)sizeof head)
        return got < 0 && errno == EAGAIN ? NOTHING_YET : PEER_GONE;

    *note =
        (struct note){.kind = head[0], .value = head[1], .data = data, .bytes = (size_t)got - sizeof head};
    data[note->bytes] = '\0';
    if (CMSG_FIRSTHDR(&message)) {
        size_t bytes = space.header.cmsg_len - CMSG_LEN(0);
        memcpy(note->files, CMSG_DATA(&space.header), bytes);
        note->file_count = (int)(bytes / sizeof(int));
    }
    return RECEIVED;
}

bool note_await(int socket, struct note *note)
{
    enum note_outcome outcome;
    while ((outcome = note_receive(socket, note)) == NOTHING_YET)
        poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, -1);
    return outcome == RECEIVED;
}
