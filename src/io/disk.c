#include "io/disk.h"

#include "base/memory.h"
#include "base/text.h"
#include "engine/blocked.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

void disk_enter(void)
{
    blocked_context.disk_calls++;
    engine_unlock();
}

void disk_leave(void)
{
    engine_lock();
    blocked_context.disk_calls--;
}

static status leave_with(status result)
{
    disk_leave();
    return result;
}

static int class_of_errno(int number)
{
    switch (number) {
    case ENOSPC: return MPI_ERR_NO_SPACE;
    case EDQUOT: return MPI_ERR_QUOTA;
    case ENOENT: return MPI_ERR_NO_SUCH_FILE;
    case EEXIST: return MPI_ERR_FILE_EXISTS;
    case EROFS: return MPI_ERR_READ_ONLY;
    case EACCES:
    case EPERM: return MPI_ERR_ACCESS;
    case EBUSY:
    case ETXTBSY: return MPI_ERR_FILE_IN_USE;
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR: return MPI_ERR_BAD_FILE;
    default: return MPI_ERR_IO;
    }
}

// Says "cannot <action> <path>: <errno's text>".
static COLD status disk_fail(const char *action, const char *path)
{
    enum { PATH_SHOWN = 600 }; // the cause must fit the message too
    return fail(class_of_errno(errno), "cannot %s %.*s: %s", action, PATH_SHOWN, path, strerror(errno));
}

// Other MPIs pick a driver by such a prefix. Any other colon is part of the name.
static const char *skip_prefix(const char *name, bool *names_nfs)
{
    char prefix[16] = "";
    size_t length = strcspn(name, ":");
    if (!name[length] || length >= sizeof prefix)
        return name;
    for (size_t i = 0; i < length; i++)
        prefix[i] = (char)tolower((unsigned char)name[i]);
    *names_nfs = strcmp(prefix, "nfs") == 0;
    return text_is_among(prefix, "ufs nfs lustre gpfs xfs panfs pvfs2 quobyte") ? name + length + 1 : name;
}

void disk_init(struct disk *disk, const char *name)
{
    *disk = (struct disk){.descriptor = -1, .range_mutex = PTHREAD_MUTEX_INITIALIZER};
    name = skip_prefix(name, &disk->on_nfs);
    SCOPED char *folder = name[0] && name[0] != '/' ? getcwd(NULL, 0) : NULL;
    disk->path = folder ? format_string("%s/%s", folder, name) : duplicate_string(name);
}

void disk_destroy(struct disk *disk)
{
    if (disk->descriptor >= 0)
        close(disk->descriptor);
    free(disk->path);
}

status disk_open(struct disk *disk, int flags, mode_t permissions)
{
    struct stat file;
    struct statfs system;
    disk_enter();
    disk->descriptor = (int)TEMP_FAILURE_RETRY(open(disk->path, flags | O_CLOEXEC, permissions));
    if (disk->descriptor < 0 || fstat(disk->descriptor, &file) != 0)
        return leave_with(disk_fail("open", disk->path));
    if (S_ISDIR(file.st_mode)) {
        errno = EISDIR;
        return leave_with(disk_fail("open", disk->path));
    }
    disk->changed = flags & O_CREAT;
    disk->readable = (flags & O_ACCMODE) != O_WRONLY;
    disk->on_nfs |= fstatfs(disk->descriptor, &system) == 0 && system.f_type == NFS_SUPER_MAGIC;
    return leave_with(OK);
}

// An NFS client remembers for a while that a name was missing. Opening its folder makes the client ask anew.
status disk_open_again(struct disk *disk, int flags)
{
    status error = disk_open(disk, flags, 0);
    if (status_code(error) != MPI_ERR_NO_SUCH_FILE)
        return error;
    SCOPED char *path = duplicate_string(disk->path);
    disk_enter();
    int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        close(folder);
    disk_leave();
    return disk_open(disk, flags, 0);
}

// A network file system may report a failed write only here.
status disk_close(struct disk *disk)
{
    int descriptor = disk->descriptor;
    disk->descriptor = -1;
    disk_enter();
    return leave_with(close(descriptor) == 0 || errno == EINTR ? OK : disk_fail("close", disk->path));
}

status disk_delete(const struct disk *disk)
{
    disk_enter();
    return leave_with(unlink(disk->path) == 0 ? OK : disk_fail("delete", disk->path));
}

// EINVAL is from a device with nothing to flush, such as /dev/null.
static status flush(struct disk *disk)
{
    if (!atomic_exchange(&disk->changed, false) || TEMP_FAILURE_RETRY(fsync(disk->descriptor)) == 0 ||
        errno == EINVAL)
        return OK;
    disk->changed = true;
    return disk_fail("flush", disk->path);
}

status disk_sync(struct disk *disk)
{
    disk_enter();
    status error = flush(disk);
    // Taking any lock makes an NFS client forget its cached pages, so that it sees what others have flushed.
    if (disk->on_nfs && disk->readable && disk_lock(disk, false, FILE_BYTES_MAX - 1, FILE_BYTES_MAX) == OK)
        error = disk_unlock(disk, false, error);
    return leave_with(error);
}

// Seeking to the end makes an NFS client ask its server, where fstat may answer from its cache.
status disk_size(struct disk *disk, int64_t *size)
{
    disk_enter();
    *size = lseek(disk->descriptor, 0, SEEK_END);
    return leave_with(*size >= 0 ? OK : disk_fail("find the size of", disk->path));
}

status disk_resize(struct disk *disk, int64_t size)
{
    disk->changed = true;
    disk_enter();
    bool resized = TEMP_FAILURE_RETRY(ftruncate(disk->descriptor, size)) == 0;
    return leave_with(resized ? OK : disk_fail("resize", disk->path));
}

// Where the file system cannot reserve space, the C library reads and writes instead: hence a descriptor that
// can do both.
status disk_reserve(struct disk *disk, int64_t size)
{
    disk->changed = true;
    disk_enter();
    int both = disk->readable ? -1 : open(disk->path, O_RDWR | O_CLOEXEC), error = size > 0 ? EINTR : 0;
    while (error == EINTR)
        error = posix_fallocate(both >= 0 ? both : disk->descriptor, 0, size);
    if (both >= 0 && close(both) != 0 && !error)
        error = errno;
    errno = error;
    return leave_with(error ? disk_fail("reserve space for", disk->path) : OK);
}

static COLD status fail_transfer(const struct disk *disk, bool writing, int64_t bytes, int64_t offset)
{
    char action[96];
    snprintf(action, sizeof action, "%s %" PRId64 " bytes at offset %" PRId64 " of",
             writing ? "write" : "read", bytes, offset);
    return disk_fail(action, disk->path);
}

status disk_transfer(struct disk *disk, bool writing, char *data, int64_t bytes, int64_t offset,
                     int64_t *moved)
{
    for (int64_t done = 0; done < bytes;) {
        size_t rest = (size_t)(bytes - done);
        errno = ENOSPC; // for a write that moves nothing, and does not say why
        ssize_t step = writing ? pwrite(disk->descriptor, data + done, rest, offset + done)
                               : pread(disk->descriptor, data + done, rest, offset + done);
        if (step > 0) {
            if (writing)
                atomic_store_explicit(&disk->changed, true, memory_order_release);
            done += step;
            *moved += step;
        } else if (step == 0 && !writing) {
            break;
        } else if (errno != EINTR) {
            return fail_transfer(disk, writing, bytes - done, offset + done);
        }
    }
    return OK;
}

status disk_lock(struct disk *disk, bool writing, int64_t start, int64_t end)
{
    struct flock lock = {.l_type = writing ? F_WRLCK : F_RDLCK, .l_start = start, .l_len = end - start};
    pthread_mutex_lock(&disk->range_mutex);
    if (TEMP_FAILURE_RETRY(fcntl(disk->descriptor, F_OFD_SETLKW, &lock)) == 0)
        return OK;
    status error =
        fail(MPI_ERR_IO, "cannot lock %s: %s; NFS needs its lock service, and Lustre the mount option flock",
             disk->path, strerror(errno));
    pthread_mutex_unlock(&disk->range_mutex);
    return error;
}

// An NFS client writes back when it unlocks, and in Linux 4.18 it forgets a failure to. So that is done
// first.
status disk_unlock(struct disk *disk, bool writing, status outcome)
{
    if (writing && disk->on_nfs)
        keep_first_error(&outcome, flush(disk));
    struct flock all = {.l_type = F_UNLCK, .l_len = FILE_BYTES_MAX};
    if (TEMP_FAILURE_RETRY(fcntl(disk->descriptor, F_OFD_SETLK, &all)) != 0)
        keep_first_error(&outcome, disk_fail("unlock", disk->path));
    pthread_mutex_unlock(&disk->range_mutex);
    return outcome;
}
