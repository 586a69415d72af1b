#include "check/recording.h"

#include "boot/boot.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "Dunlin recording"
enum { BLOCK_BYTES = 64 << 10 };

struct block_header {
    char magic[sizeof MAGIC - 1];
    int32_t version, size, rank;
    uint32_t job_id; // tells this run's blocks from those of an earlier one in the same file
};

struct block {
    struct block_header header;
    struct decision decisions[(BLOCK_BYTES - sizeof(struct block_header)) / sizeof(struct decision)];
};

static struct {
    int file;
    struct block_header header;
    struct block *block; // NULL at the end of a replay
    int64_t position;
} recording;

enum { DECISIONS = LENGTH((struct block){0}.decisions) };

static off_t block_offset(void)
{
    return (recording.position / DECISIONS * job.size + job.rank) * BLOCK_BYTES;
}

// A short file gives zeros.
static struct block_header header_at(off_t offset)
{
    struct block_header header = {0};
    return pread(recording.file, &header, sizeof header, offset) < 0 ? (struct block_header){0} : header;
}

static bool has_magic(const struct block_header *header)
{
    return memcmp(header->magic, MAGIC, sizeof header->magic) == 0;
}

// ---- Writing

// Writing the block first reserves its room, for lack of which a store would raise SIGBUS.
static status add_block(void)
{
    static union {
        struct block_header header;
        char bytes[BLOCK_BYTES];
    } empty;
    empty.header = recording.header;
    errno = ENOSPC;
    if (pwrite(recording.file, &empty, BLOCK_BYTES, block_offset()) != BLOCK_BYTES ||
        (recording.block = mmap(NULL, BLOCK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, recording.file,
                                block_offset())) == MAP_FAILED)
        return fail(MPI_ERR_OTHER, "cannot write the recording: %m");
    return OK;
}

// Until rank 0 has written, a new file starts with a hole.
static bool holds_other_data(void)
{
    struct block_header first = header_at(0);
    bool is_hole = true;
    for (size_t i = 0; i < sizeof first.magic; i++)
        is_hole &= !first.magic[i] || first.magic[i] == MAGIC[i];
    return !is_hole;
}

status recording_create(const char *path)
{
    recording.file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (recording.file < 0)
        return fail(MPI_ERR_OTHER, "cannot write the recording %s: %m", path);
    if (holds_other_data())
        return fail(MPI_ERR_OTHER, "%s exists and is no recording, so --record will not overwrite it", path);
    recording.header = (struct block_header){
        .version = RECORDING_VERSION, .size = job.size, .rank = job.rank, .job_id = job.id};
    memcpy(recording.header.magic, MAGIC, sizeof recording.header.magic);
    return add_block();
}

struct decision *recording_append(struct decision decision)
{
    die_on_error(recording.position > 0 && recording.position % DECISIONS == 0 ? add_block() : OK);
    struct decision *slot = &recording.block->decisions[recording.position++ % DECISIONS];
    *slot = decision;
    return slot;
}

// ---- Reading

static void read_block(void)
{
    static struct block copy;
    memset(&copy, 0, sizeof copy);
    bool is_read = pread(recording.file, &copy, sizeof copy, block_offset()) > 0;
    recording.block =
        is_read && memcmp(&copy.header, &recording.header, sizeof recording.header) == 0 ? &copy : NULL;
}

status recording_open(const char *path)
{
    recording.file = open(path, O_RDONLY | O_CLOEXEC);
    if (recording.file < 0)
        return fail(MPI_ERR_OTHER, "cannot read the recording %s: %m", path);
    recording.header = header_at(block_offset());
    struct block_header first = header_at(0);
    const struct block_header *known = has_magic(&first) ? &first : &recording.header;
    if (!has_magic(known))
        return fail(MPI_ERR_OTHER, "%s is not a recording of this job", path);
    if (known->version != RECORDING_VERSION)
        return fail(MPI_ERR_OTHER, "%s is a recording of format %d, and this Dunlin reads format %d", path,
                    known->version, RECORDING_VERSION);
    if (known->size != job.size)
        return fail(MPI_ERR_OTHER, "%s is a recording of %d ranks, and this job has %d", path, known->size,
                    job.size);
    if (!has_magic(&recording.header) || recording.header.rank != job.rank ||
        recording.header.job_id != known->job_id)
        return fail(MPI_ERR_OTHER, "%s has nothing of rank %d: it was cut short, or written on another host",
                    path, job.rank);
    read_block();
    return OK;
}

struct decision *recording_peek(void)
{
    return recording.block && recording.block->decisions[recording.position % DECISIONS].kind
               ? &recording.block->decisions[recording.position % DECISIONS]
               : NULL;
}

void recording_skip(void)
{
    if (++recording.position % DECISIONS == 0)
        read_block();
}

int64_t recording_position(void)
{
    return recording.position;
}
