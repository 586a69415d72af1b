#include "transport/shm/remote.h"

#include "base/clock.h"
#include "base/long_copy.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/settings.h"
#include "boot/ancestors.h"
#include "boot/boot.h"
#include "transport/shm/segment.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

typedef ssize_t copy_call(pid_t, const struct iovec *, unsigned long, const struct iovec *, unsigned long,
                          unsigned long);

void remote_start(void)
{
    // Valgrind cannot see what a peer writes here, and would call it uninitialised.
    const char *preloaded = getenv("LD_PRELOAD");
    if (!settings.single_copy || (preloaded && strstr(preloaded, "vgpreload")))
        return;
    // Under Yama, naming a process opens this one to its descendants, and to nobody else. Ranks that another
    // launcher started do not descend from our daemon.
    struct ucred daemon;
    socklen_t length = sizeof daemon;
    if (job.local_size > 1 && getsockopt(boot_descriptor(), SOL_SOCKET, SO_PEERCRED, &daemon, &length) == 0) {
        pid_t launcher = ancestors_include(daemon.pid) ? daemon.pid : ancestors_find_launcher();
        if (launcher > 1 || launcher == daemon.pid)
            prctl(PR_SET_PTRACER, (unsigned long)launcher, 0UL, 0UL, 0UL);
    }

    static uint64_t token;
    token = hash_mix(process_in_job(job.id, job.rank), (uint64_t)clock_now()) | 1;
    struct local_process *own = &local_processes[job.local_rank];
    own->pid = getpid();
    own->token_address = (uintptr_t)&token;
    atomic_store_explicit(&own->token, token, memory_order_release);
}

// One call moves 2 GB at most.
static bool copy_all(copy_call *call, pid_t pid, char *here, uint64_t there, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        struct iovec local = {here + done, bytes - done},
                     remote = {(void *)(uintptr_t)(there + done), bytes - done};
        ssize_t copied = call(pid, &local, 1, &remote, 1, 0);
        if (copied <= 0)
            return false;
        done += (size_t)copied;
    }
    return true;
}

// The kernel copies to or from a buffer that stays in the cache, at the same page offset as `there`.
static bool copy_staged(copy_call *call, pid_t pid, char *here, uint64_t there, size_t bytes)
{
    enum { PAGE = 4096, PIECE_BYTES = 128 << 10 };
    SCOPED char *staging = allocate(PAGE + PIECE_BYTES);
    char *stage = staging + (there - (uintptr_t)staging) % PAGE;
    for (size_t done = 0; done < bytes; done += PIECE_BYTES) {
        size_t piece = (size_t)smaller(PIECE_BYTES, (int64_t)(bytes - done));
        if (call == process_vm_writev)
            long_copy(stage, here + done, piece);
        if (!copy_all(call, pid, stage, there + done, piece))
            return false;
        if (call == process_vm_readv)
            long_copy(here + done, stage, piece);
    }
    return true;
}

// Containers often forbid the call, and in another PID namespace the pid would name some other process.
bool remote_is_allowed(int local_rank, enum remote_access *access)
{
    const struct local_process *other = &local_processes[local_rank];
    if (*access == REMOTE_UNTRIED) {
        uint64_t token = atomic_load_explicit(&other->token, memory_order_acquire), found = 0;
        if (!token || !settings.single_copy)
            return false;
        bool works =
            copy_all(process_vm_readv, other->pid, (char *)&found, other->token_address, sizeof found);
        *access = works && found == token ? REMOTE_ALLOWED : REMOTE_FORBIDDEN;
    }
    return *access == REMOTE_ALLOWED;
}

bool remote_read(int local_rank, enum remote_access *access, void *to, uint64_t address, size_t bytes)
{
    bool is_staged = is_awkward_distance((uintptr_t)to, address) && minds_awkward_distances();
    return remote_is_allowed(local_rank, access) &&
           (is_staged ? copy_staged : copy_all)(process_vm_readv, local_processes[local_rank].pid, to,
                                                address, bytes);
}

bool remote_write(int local_rank, enum remote_access *access, uint64_t address, const void *from,
                  size_t bytes)
{
    bool is_staged = is_awkward_distance(address, (uintptr_t)from) && minds_awkward_distances();
    return remote_is_allowed(local_rank, access) &&
           (is_staged ? copy_staged : copy_all)(process_vm_writev, local_processes[local_rank].pid,
                                                (char *)from, address, bytes);
}

// Opening /proc/PID/fd/N would not do: for a device, that makes a new file without the driver's state.
int remote_duplicate_file(int local_rank, enum remote_access *access, int file)
{
    enum { PIDFD_OPEN = 434, PIDFD_GETFD = 438 }; // glibc 2.28 has no names for them
    if (!remote_is_allowed(local_rank, access))
        return -1;
    int process = (int)syscall(PIDFD_OPEN, local_processes[local_rank].pid, 0);
    if (process < 0)
        return -1;
    int own = (int)syscall(PIDFD_GETFD, process, file, 0);
    close(process);
    return own;
}
