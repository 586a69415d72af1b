// What mpirun tells the daemons about the job: first the hosts, and then, once ranks are mapped, the rest.
#pragma once

#include "boot/boot.h"
#include "mpirun/plan/plan.h"
#include "mpirun/process.h"
#include "mpirun/protocol/rank_map.h"

// Who starts the proxies.
enum starter { STARTED_BY_PARENTS, STARTED_BY_MPIRUN, STARTED_BY_RANKS };

// If ranks start the proxies, a host has the number of one of its ranks, and numbers with no host have empty
// names.
struct setup {
    int32_t host_count;
    char **names, **users;            // by host; a user may be empty
    char **settings;                  // from settings_export
    char *prefix;                     // of Dunlin, on the other hosts
    uint8_t secret[JOB_SECRET_BYTES]; // the key of the ranks' connections to each other
    struct placement placement;
    struct inheritance inherited; // by mpirun
    int32_t scheduler, verbose;
    int32_t measure;     // each daemon answers with its host's shape
    int32_t first_local; // host 0 is mpirun's own
    int32_t starter;
    void *storage, *expansion;
};

struct launch_app {
    char **argv, **environment;
    char *directory, *search_path; // the latter may be empty
    int32_t directory_was_given;
};

struct launch {
    struct launch_facts {
        uint32_t job_id;
        int32_t rank_count, app_count, universe_size;
        int32_t stdin_rank;
        int32_t stdin_is_inherited; // its reader gets mpirun's own descriptor
        int32_t stdout_is_terminal, stderr_is_terminal;
        int32_t terminal_size; // see output_terminal_size
        int32_t merge_stderr, report_bindings, inherit_environment;
        int32_t is_profiled, is_debugged;
        int64_t trace_share; // of each rank, in bytes; 0 with no trace
        int64_t epoch;       // when the first mpirun started, by clock_of_day
    } facts;
    struct launch_app *apps;
    struct launch_rank *ranks; // they travel as a few rules
    char **rankfile_cpus;      // by rank, or none at all
    char **environment;        // mpirun's, less what belongs to its host
    char *parent_port;         // empty unless the job was spawned
    void *storage, *expansion;
};

// What a daemon tells of its ranks in return, for debuggers.
struct joined_ranks {
    int32_t count;
    struct joined_rank {
        int32_t rank, process;
        char *program;
    } * items;
};

codec_function code_joined_ranks;

// The caller frees the result.
char *setup_pack(const struct setup *setup, uint32_t *bytes);
char *launch_pack(const struct launch *launch, uint32_t *bytes);

// False if the data is malformed. Either way, all that the result points to is in its `storage` and
// `expansion`.
bool setup_unpack(struct setup *setup, const char *data, size_t bytes);
bool launch_unpack(struct launch *launch, const char *data, size_t bytes, int host_count);

int setup_count_hosts(const struct setup *setup, int first, int end);

// Makes mpirun's settings, and what it inherited, this process's own.
void setup_apply_settings(const struct setup *setup);
