#include "io/shared_pointer.h"

#include "base/clock.h"
#include "base/map.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

// A region holds rank 0's claim, then a byte for each rank that asks for its turn, and then the marks.
#define REGION_BYTES (INT64_C(1) << 52)
#define FIRST_TURN INT64_C(2)
#define FIRST_MARK (INT64_C(1) << 32)
#define REGIONS (FILE_BYTES_MAX / REGION_BYTES - 1)

// No byte is locked twice, so a read lock serves as well as a write lock.
static bool hold(const struct disk *disk, int64_t at)
{
    struct flock lock = {.l_type = disk->readable ? F_RDLCK : F_WRLCK, .l_start = at, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(disk->descriptor, F_OFD_SETLK, &lock)) == 0;
}

static void let_go(const struct disk *disk, int64_t start, int64_t end)
{
    struct flock lock = {.l_type = F_UNLCK, .l_start = start, .l_len = end - start};
    TEMP_FAILURE_RETRY(fcntl(disk->descriptor, F_OFD_SETLK, &lock));
}

enum { NOT_HELD = 0, CANNOT_TELL = -1 };

// The last byte of any one lock that someone else holds in [start, end).
static int64_t find_held(const struct disk *disk, int64_t start, int64_t end)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = start, .l_len = end - start};
    if (TEMP_FAILURE_RETRY(fcntl(disk->descriptor, F_OFD_GETLK, &lock)) != 0)
        return CANNOT_TELL;
    if (lock.l_type == F_UNLCK)
        return NOT_HELD;
    // Another program's lock on the whole file hides ours.
    errno = EBUSY;
    return lock.l_start < FILE_BYTES_MAX || lock.l_len == 0 ? CANNOT_TELL : lock.l_start + lock.l_len - 1;
}

int64_t shared_pointer_claim_region(const struct disk *disk, uint64_t seed)
{
    enum { ATTEMPTS = 32 };
    int64_t claimed = 0;
    disk_enter();
    for (uint64_t attempt = 0; attempt < ATTEMPTS && !claimed; attempt++) {
        int64_t region = FILE_BYTES_MAX + (int64_t)(hash_mix(seed, attempt) % REGIONS) * REGION_BYTES;
        if (hold(disk, region) && find_held(disk, region, region + 1) == NOT_HELD)
            claimed = region;
        else
            let_go(disk, region, region + 1);
    }
    disk_leave();
    return claimed;
}

static COLD status fail_locking(const struct disk *disk, const char *why)
{
    return fail(MPI_ERR_IO,
                "the shared pointer of %s needs byte-range locks that all hosts see (%s); NFS needs its lock "
                "service, and Lustre the mount option flock",
                disk->path, why);
}

// A read-only file has no exclusive locks. So a rank raises its hand, and goes ahead if no other is up.
static status take_turn(const struct disk *disk, int64_t region, int rank)
{
    int64_t hand = region + FIRST_TURN + rank;
    for (int64_t patience = 20 * MICROSECOND;; patience = smaller(2 * patience, 50 * MILLISECOND)) {
        int64_t other =
            hold(disk, hand) ? find_held(disk, region + FIRST_TURN, region + FIRST_MARK) : CANNOT_TELL;
        if (other == NOT_HELD)
            return OK;
        if (other == CANNOT_TELL)
            return fail_locking(disk, strerror(errno));
        let_go(disk, hand, hand + 1);
        uint64_t chance = hash_mix((uint64_t)clock_now(), (uint64_t)rank);
        nanosleep(&(struct timespec){.tv_nsec = (long)(chance % (uint64_t)patience)}, NULL);
    }
}

static status catch_up(struct shared_pointer *pointer, const struct disk *disk)
{
    int64_t marks = pointer->region + FIRST_MARK;
    for (;;) {
        int64_t mark = find_held(disk, marks + pointer->known + 1, pointer->region + REGION_BYTES);
        if (mark == NOT_HELD)
            return OK;
        if (mark == CANNOT_TELL)
            return fail_locking(disk, strerror(errno));
        pointer->known = mark - marks;
    }
}

static status advance_in_turn(struct shared_pointer *pointer, const struct disk *disk, int rank,
                              int64_t bytes)
{
    int64_t marks = pointer->region + FIRST_MARK;
    if (!pointer->region)
        return fail_locking(disk, "none could be taken");
    if (rank > 0 && !pointer->marked && find_held(disk, pointer->region, pointer->region + 1) == NOT_HELD)
        return fail_locking(disk, "this host does not see rank 0's");
    TRY(take_turn(disk, pointer->region, rank));
    TRY(catch_up(pointer, disk));
    if (bytes >= REGION_BYTES - FIRST_MARK - 1 - pointer->known)
        return fail(MPI_ERR_VALUE_TOO_LARGE, "a shared file pointer cannot pass 4 PB");
    if (!hold(disk, marks + pointer->known + bytes))
        return fail_locking(disk, strerror(errno));
    pointer->known += bytes;
    pointer->marked = true;
    return OK;
}

status shared_pointer_advance(struct shared_pointer *pointer, struct disk *disk, int rank, int ranks,
                              int64_t bytes, int64_t *before)
{
    status error = OK;
    disk_enter();
    pthread_mutex_lock(&disk->range_mutex);
    if (ranks == 1) {
        pointer->known += bytes;
    } else if (bytes > 0) {
        error = advance_in_turn(pointer, disk, rank, bytes);
        // This ends the turn, and drops the rank's old mark with it.
        if (pointer->region)
            let_go(disk, pointer->region + FIRST_TURN,
                   pointer->region + FIRST_MARK + (error ? 0 : pointer->known));
    } else if (pointer->region) {
        error = catch_up(pointer, disk);
    }
    *before = pointer->known - bytes;
    pthread_mutex_unlock(&disk->range_mutex);
    disk_leave();
    return error;
}

void shared_pointer_reset(struct shared_pointer *pointer, const struct disk *disk, int64_t value)
{
    if (pointer->marked)
        let_go(disk, pointer->region + FIRST_MARK, pointer->region + REGION_BYTES);
    pointer->marked = false;
    pointer->known = value;
}
