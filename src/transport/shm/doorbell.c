// A bell is a datagram socket with an abstract name. It fits the epoll set, leaves no file, and lets one
// descriptor ring any number of ranks. A stranger's datagram only wakes its owner for nothing.
#include "transport/shm/doorbell.h"

#include "boot/boot.h"
#include "engine/engine.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { ADDRESS_BYTES = offsetof(struct sockaddr_un, sun_path) + DOORBELL_NAME_BYTES };

struct doorbell *doorbells;
atomic_uint *doorbells_armed;
static struct watch own;

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static void on_rung(struct watch *watch, UNUSED uint32_t events)
{
    char nothing;
    recv(watch->descriptor, &nothing, sizeof nothing, 0);
    // The datagram may have been meant for another thread, which is still asleep and no longer armed.
    if (engine_is_threaded)
        engine_rouse();
}

status doorbell_start(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t length = sizeof address;
    own = (struct watch){new_socket(), on_rung};
    if (own.descriptor < 0 || bind(own.descriptor, (void *)&address, sizeof address.sun_family) != 0 ||
        getsockname(own.descriptor, (void *)&address, &length) != 0)
        return fail(MPI_ERR_OTHER, "cannot make a local socket: %s; see ulimit -n", strerror(errno));
    memcpy(doorbells[job.local_rank].name, address.sun_path, DOORBELL_NAME_BYTES);
    engine_watch(&own, EPOLLIN);
    return OK;
}

void doorbell_arm(worker_set set)
{
    atomic_fetch_add(doorbells_armed, 1);
    atomic_fetch_or(&doorbells[job.local_rank].armed, set);
}

void doorbell_disarm(void)
{
    atomic_store_explicit(&doorbells[job.local_rank].armed, 0, memory_order_relaxed);
    atomic_fetch_sub_explicit(doorbells_armed, 1, memory_order_relaxed);
}

static bool ring_from(int descriptor, const struct doorbell *bell)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, bell->name, DOORBELL_NAME_BYTES);
    return sendto(descriptor, "", 1, MSG_NOSIGNAL, (void *)&address, ADDRESS_BYTES) == 1 || errno != EAGAIN;
}

void doorbell_wake(int local_rank)
{
    struct doorbell *bell = &doorbells[local_rank];
    if (!atomic_exchange(&bell->armed, 0) || ring_from(own.descriptor, bell))
        return;
    // Unread datagrams count against their sender, and a few hundred fill its socket.
    int spare = new_socket();
    if (spare >= 0) {
        ring_from(spare, bell);
        close(spare);
    }
}
