// What a rank and the daemon of its host say to each other, over a local socket.
//
// The socket's name travels in the environment, so it reaches a rank through shells and scripts that close
// descriptors.
#pragma once

#include "base/note.h"
#include "boot/boot.h"

#define SOCKET_VARIABLE "DUNLIN_JOB_SOCKET"
#define RANK_VARIABLE "DUNLIN_JOB_RANK"

// A rank may itself run srun or the like, whose tasks inherit our variables but are not our ranks. This
// variable lists the other launchers' variables as they were when the rank started, so that a newer launcher
// can be detected.
#define LAUNCHERS_VARIABLE "DUNLIN_JOB_LAUNCHERS"
char *launchers_describe(char *const *environment);
bool launchers_have_new_one(void);

// How a rank starts a daemon itself: see foreign.h. The socket, listening, is passed as this descriptor.
#define ADOPT_OPTION "--dunlin-adopt"
#define NO_CONTACT "-" // for a job on one host
enum { PASSED_DESCRIPTOR = 3 };

// The launch token admits a process to the launcher's tree. It reaches a daemon in hexadecimal.
enum { TOKEN_BYTES = 32, TOKEN_DIGITS = 2 * TOKEN_BYTES };

#define RUN_ALONE_ADVICE "or set DUNLIN_RUN_ALONE=1 if each process is meant to be a job of its own"
#define SRUN_ADVICE                                                                                          \
    "Plain srun needs a home directory (or meeting_folder) that all hosts share, and every task must call "  \
    "MPI_Init. Add --mpi=pmix or --mpi=pmi2 to srun, " RUN_ALONE_ADVICE

// A request is a list of words.
//
//   publish NAME PORT, unpublish NAME PORT, lookup NAME ""
//   connection JOB open|closed
//   spawn PORT RANKS placed|anywhere COMMAND_LINE...
//
// A spawn is granted when all new ranks have called MPI_Init, or with NO_PARENT_PORT when they have started.
// The command line is mpirun's, with PROGRAM_WORD_MARK before each of the programs' own words.
#define NO_PARENT_PORT "-"
enum { SPAWN_PORT = 1, SPAWN_RANKS, SPAWN_WHERE, SPAWN_COMMAND_LINE };
#define PROGRAM_WORD_MARK "="

enum note_kind {
    // These two keep their numbers and meaning in every version.
    NOTE_HELLO,   // value: the rank; text: the version
    NOTE_REFUSAL, // text: why

    // From a rank
    NOTE_IN_USE,          // value: whether MPI is in use
    NOTE_NEEDS_ALL,       // it has called MPI_Init, which waits for every rank
    NOTE_ARRIVE,          // at the barrier; value: the kind of its address, or 0 with none
    NOTE_WANT_ADDRESS,    // value: a rank
    NOTE_WANT_CACHE_SIZE, // the daemon sets `cache_bytes` in struct host_file
    NOTE_WARN,            // value: 0, or a group of which only the first is printed
    NOTE_LOSS,
    NOTE_LEAVING, // an adopted rank has called exit
    NOTE_REQUEST, // value: a serial number; data: words, each ended by a zero byte

    // From the daemon
    NOTE_WELCOME, // value: the job's id; files: the host's, the shared one, and the profile buffer if any
    NOTE_ALONE,   // another process is this rank already
    NOTE_RELEASE, // from the barrier; data: the sample ranks, if addresses were published
    NOTE_ADDRESS, // value: its rank
    NOTE_GRANTED, // value: the request's serial number
    NOTE_DENIED,  // likewise
    NOTE_DEATHS,  // file: the death log, or none if it only grew; between mpiruns, data: process ids
};

enum { HOST_NAME_BYTES = 256 };

// NOTE_HELLO's data. Any version of the daemon reads it as the text of the version.
struct rank_hello {
    char version[32];
    uint32_t job_id;
};

// The start of the file that a daemon shares with its ranks. The tables follow, and then the wait-state
// table.
struct host_file {
    int32_t size, host, host_count, local_size, universe_size, oversubscribed;
    int64_t wait_table_offset;
    _Atomic int64_t cache_bytes; // 0 until a rank asks: see cache_size.h
    uint8_t secret[JOB_SECRET_BYTES];
    char parent_port[1024];
    int32_t tables[];
};

struct host_tables {
    int32_t *host_of, *local_rank_of, *local_ranks, *local_apps;
    uint32_t *local_places;
    char (*names)[HOST_NAME_BYTES];
};

static inline struct host_tables host_file_tables(struct host_file *file)
{
    struct host_tables tables = {.host_of = file->tables};
    tables.local_rank_of = tables.host_of + file->size;
    tables.local_ranks = tables.local_rank_of + file->size;
    tables.local_apps = tables.local_ranks + file->local_size;
    tables.local_places = (uint32_t *)(tables.local_apps + file->local_size);
    tables.names = (void *)(tables.local_places + file->local_size);
    return tables;
}
