#include "io/locks.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static bool set_lock(const struct disk *disk, int command, short type, int64_t start, int64_t end)
{
    struct flock lock = {.l_type = type, .l_start = start, .l_len = end - start};
    return TEMP_FAILURE_RETRY(fcntl(disk->descriptor, command, &lock)) == 0;
}

status lock_range(struct disk *disk, bool exclusive, int64_t start, int64_t end)
{
    pthread_mutex_lock(&disk->range_mutex);
    if (set_lock(disk, F_OFD_SETLKW, exclusive || !disk->readable ? F_WRLCK : F_RDLCK, start, end))
        return OK;
    status error =
        fail(MPI_ERR_IO, "cannot lock %s: %s; NFS needs its lock service, and Lustre the mount option flock",
             disk->path, strerror(errno));
    pthread_mutex_unlock(&disk->range_mutex);
    return error;
}

status unlock_range(struct disk *disk, status outcome)
{
    if (!set_lock(disk, F_OFD_SETLK, F_UNLCK, 0, FILE_BYTES_MAX))
        keep_first_error(&outcome, disk_fail("unlock", disk->path));
    pthread_mutex_unlock(&disk->range_mutex);
    return outcome;
}

bool lock_byte(const struct disk *disk, int64_t byte)
{
    return set_lock(disk, F_OFD_SETLK, disk->writable ? F_WRLCK : F_RDLCK, byte, byte + 1);
}

void unlock_bytes(const struct disk *disk, int64_t start, int64_t end)
{
    set_lock(disk, F_OFD_SETLK, F_UNLCK, start, end);
}

int64_t find_locked_byte(const struct disk *disk, int64_t start, int64_t end)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = start, .l_len = end - start};
    if (TEMP_FAILURE_RETRY(fcntl(disk->descriptor, F_OFD_GETLK, &lock)) != 0)
        return LOCKS_UNKNOWN;
    if (lock.l_type == F_UNLCK)
        return NO_LOCKED_BYTE;
    // Another program's lock on the whole file hides the ranks' locked bytes.
    errno = EBUSY;
    return lock.l_start < FILE_BYTES_MAX || lock.l_len == 0 ? LOCKS_UNKNOWN : lock.l_start + lock.l_len - 1;
}
