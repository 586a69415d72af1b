#include "io/disk.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "boot/boot.h"
#include "engine/blocked.h"
#include "io/locks.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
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

status disk_fail(const char *action, const char *path)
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
    disk->nonce = hash_mix(process_in_job(job.id, job.rank), (uint64_t)clock_now());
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

static bool is_local_file_system(uint32_t type)
{
    enum { XFS = 0x58465342, ZFS = 0x2fc12fc1 };
    return type == EXT4_SUPER_MAGIC || type == XFS || type == BTRFS_SUPER_MAGIC || type == ZFS ||
           type == F2FS_SUPER_MAGIC || type == TMPFS_MAGIC || type == OVERLAYFS_SUPER_MAGIC;
}

// Whether the options of a network file system's mount say that its locks go to the server.
static bool mount_has_global_locks(dev_t device)
{
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    SCOPED char *line = NULL;
    char wanted[32];
    bool is_global = false;
    snprintf(wanted, sizeof wanted, " %u:%u /", major(device), minor(device));
    for (size_t room = 0; mounts && !is_global && getline(&line, &room, mounts) > 0;) {
        const char *type = strstr(line, wanted) ? strstr(line, " - ") : NULL;
        is_global = type && (strstr(type, ",local_lock=none") || strstr(type, ",flock") ||
                             text_after(type, " - gpfs "));
    }
    if (mounts)
        fclose(mounts);
    return is_global;
}

static bool try_open(struct disk *disk, int flags, mode_t permissions)
{
    disk->descriptor = (int)TEMP_FAILURE_RETRY(open(disk->path, flags | O_CLOEXEC, permissions));
    disk->readable = (flags & O_ACCMODE) != O_WRONLY;
    disk->writable = (flags & O_ACCMODE) != O_RDONLY;
    return disk->descriptor >= 0;
}

// Sieving reads what it writes, and so does the C library where a file system cannot reserve space.
status disk_open(struct disk *disk, int flags, mode_t permissions)
{
    struct stat file;
    struct statfs system = {0};
    disk_enter();
    bool is_open =
        (flags & O_ACCMODE) == O_WRONLY && try_open(disk, (flags & ~O_ACCMODE) | O_RDWR, permissions);
    if ((!is_open && !try_open(disk, flags, permissions)) || fstat(disk->descriptor, &file) != 0)
        return leave_with(disk_fail("open", disk->path));
    if (S_ISDIR(file.st_mode)) {
        errno = EISDIR;
        return leave_with(disk_fail("open", disk->path));
    }
    disk->changed = flags & O_CREAT;
    fstatfs(disk->descriptor, &system);
    disk->on_nfs |= system.f_type == NFS_SUPER_MAGIC;
    disk->is_local = !disk->on_nfs && is_local_file_system((uint32_t)system.f_type);
    disk->has_global_locks = disk->is_local || (disk->writable && mount_has_global_locks(file.st_dev));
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

// A network file system may report a failed write only at close. An NFS client assumes that its own write was
// the file's only change, and would keep cached pages that lack other hosts' bytes for the next open, so
// those are dropped.
status disk_close(struct disk *disk)
{
    status error = OK;
    disk_enter();
    if (disk->on_nfs && disk->writable) {
        error = disk_flush(disk);
        posix_fadvise(disk->descriptor, 0, 0, POSIX_FADV_DONTNEED);
    }
    if (close(disk->descriptor) != 0 && errno != EINTR)
        keep_first_error(&error, disk_fail("close", disk->path));
    disk->descriptor = -1;
    return leave_with(error);
}

status disk_delete(const struct disk *disk)
{
    disk_enter();
    return leave_with(unlink(disk->path) == 0 ? OK : disk_fail("delete", disk->path));
}

// EINVAL is from a device with nothing to flush, such as /dev/null.
status disk_flush(struct disk *disk)
{
    if (!atomic_exchange(&disk->changed, false) || TEMP_FAILURE_RETRY(fsync(disk->descriptor)) == 0 ||
        errno == EINVAL)
        return OK;
    disk->changed = true;
    return disk_fail("flush", disk->path);
}

// An NFS client answers fstat and lseek from its cache, and skips a truncation to the size that it has there.
// This makes it ask the server, and drop its pages if the file has changed.
static void revalidate(const struct disk *disk)
{
    struct statx attributes;
    if (disk->on_nfs)
        statx(disk->descriptor, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE | STATX_MTIME,
              &attributes);
}

// Timestamps may be too coarse to show an NFS client that a file has changed, but any lock empties its cache.
status disk_sync(struct disk *disk)
{
    disk_enter();
    status error = disk_flush(disk);
    if (disk->on_nfs && lock_range(disk, false, FILE_BYTES_MAX - 1, FILE_BYTES_MAX) == OK)
        error = unlock_range(disk, error);
    revalidate(disk);
    return leave_with(error);
}

// Unlike fstat, seeking also finds the size of a block device.
status disk_size(struct disk *disk, int64_t *size)
{
    disk_enter();
    revalidate(disk);
    *size = lseek(disk->descriptor, 0, SEEK_END);
    return leave_with(*size >= 0 ? OK : disk_fail("find the size of", disk->path));
}

status disk_resize(struct disk *disk, int64_t size)
{
    disk->changed = true;
    disk_enter();
    revalidate(disk);
    bool resized = TEMP_FAILURE_RETRY(ftruncate(disk->descriptor, size)) == 0;
    return leave_with(resized ? OK : disk_fail("resize", disk->path));
}

// Before NFS 4.2, the C library writes a zero into each block that reads as zero. So it must read what other
// hosts have written, and its zeros must reach the server before they write again.
status disk_reserve(struct disk *disk, int64_t size)
{
    if (disk->on_nfs)
        TRY(disk_sync(disk));
    disk->changed = true;
    disk_enter();
    int error = size > 0 ? EINTR : 0;
    while (error == EINTR)
        error = posix_fallocate(disk->descriptor, 0, size);
    errno = error;
    if (error)
        return leave_with(disk_fail("reserve space for", disk->path));
    return leave_with(disk->on_nfs ? disk_flush(disk) : OK);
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
