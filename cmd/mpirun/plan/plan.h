// What a command line asks for: which programs run, on which hosts, with what environment and on which cores.
// Nothing here starts a process or reaches another host. Names are looked up only to tell two hosts apart.
//
// mpirun calls plan_read and then plan_map. Each daemon calls bindings_compute, and loading_prepare of
// loading.h.
#pragma once

#include "base/map.h"
#include "base/status.h"

#include <sched.h>
#include <stdio.h>

// Hardware objects, widest first, and the words that may stand in their place in --map-by and --bind-to.
enum level {
    LEVEL_DEFAULT,
    LEVEL_NONE,
    LEVEL_SLOT,
    LEVEL_NODE,
    LEVEL_PACKAGE,
    LEVEL_NUMA,
    LEVEL_L3,
    LEVEL_L2,
    LEVEL_L1,
    LEVEL_CORE,
    LEVEL_HWTHREAD,
    LEVEL_COUNT,
};

enum ranking { RANK_BY_DEFAULT, RANK_BY_SLOT, RANK_BY_NODE, RANK_BY_FILL, RANK_BY_OBJECT, RANK_BY_SPAN };

enum oversubscription { OVERSUBSCRIBE_DEFAULT, OVERSUBSCRIBE_YES, OVERSUBSCRIBE_NO };

// The rules for placing ranks. It holds no pointers, so it can go to the daemons as bytes.
struct placement {
    int32_t map_by, bind_to;  // enum level
    int32_t rank_by;          // enum ranking
    int32_t per_object;       // N of ppr:N:object, or 0
    int32_t cpus_per_rank;    // N of :PE=N, or 0
    int32_t per_host;         // N of -N or -ppn, or 0
    int32_t oversubscription; // enum oversubscription
    bool sequential;          // ranks follow the hosts in the order written: one for each entry,
    bool whole_entries;       // or as in Hydra, as many as the entry has slots
    bool span, hwthreads_are_cpus, no_local;
    bool describe;        // fill in the bindings' descriptions
    bool ordered;         // a host's ranks take the cores of `cpu_list`, one each, in the order written
    char cpu_list[256];   // --cpu-set, or empty
    char rank_cpus[2048]; // the system's CPU numbers for each of a host's ranks, as "0,4:1-3", or empty
};

// How many objects of each level a host may use. All zero until measured. It holds no pointers.
struct host_shape {
    int32_t count[LEVEL_COUNT];
};

struct plan_host {
    char *name;    // as the user wrote it, without "user@"; this host's own name when no host was given
    char *user;    // to log in as, or NULL
    bool is_local; // mpirun's own host
    int slots;     // 0: one for each core
    int max_slots; // 0: no limit
    struct host_shape shape;
    int rank_count; // from plan_map; a host may get none, and then needs no daemon
};

// Formats the host as --host reads it; 0 slots are one for each core. The caller frees the result.
char *plan_host_format(const struct plan_host *host, int slots);

// One of the programs that ':' separates. Its ranks are consecutive.
struct plan_app {
    char **argv;        // ends with NULL; argv[0] is as typed, to be searched for on its host
    char **environment; // ends with NULL: NAME=VALUE from -x, -env and --mca, to put over the inherited one
    char *directory;    // absolute
    bool directory_was_given;   // if not, a host that lacks it may use the home directory
    char *search_path;          // --path, searched before PATH, or NULL
    int first_rank, rank_count; // from plan_map
    struct app_request *request;
};

struct plan_rank {
    int32_t host, app;
    char *cpus; // its slot in the rankfile, or NULL
};

enum { STDIN_TO_NONE = -1, STDIN_TO_ALL = -2 };

// The remote shell, ports, the reaction to a deadlock and the like are in base/settings.h.
struct launch_options {
    bool tag_output;                       // --tag-output: "[1,RANK]<stdout>: "
    bool timestamp_output;                 // --timestamp-output
    bool merge_stderr;                     // --merge-stderr-to-stdout
    char *output_filename;                 // --output-filename, or NULL
    char *line_pattern;                    // Hydra's -prepend-pattern, or NULL
    char *stdout_pattern, *stderr_pattern; // its -outfile-pattern and -errfile-pattern, or NULL
    int stdin_rank;
    int timeout_seconds;      // 0: none
    char *prefix;             // --prefix: where Dunlin is on the other hosts; NULL: where it is here
    bool inherit_environment; // false after -genvnone
    bool verbose, quiet;
    bool report_bindings; // each daemon prints "dunlin: rank R on HOST: DESCRIPTION" to stderr
    bool display_map;     // plan_print_map
    bool dry_run;         // --do-not-launch
};

enum scheduler { SCHEDULER_NONE, SCHEDULER_SLURM, SCHEDULER_PBS, SCHEDULER_LSF, SCHEDULER_GRID_ENGINE };

struct launch_plan {
    struct plan_app *apps;
    struct plan_host *hosts;
    struct plan_rank *ranks; // from plan_map
    int app_count, host_count, rank_count;
    int universe_size;        // from plan_map
    enum scheduler scheduler; // whose command may start the daemons
    int32_t slot_level;       // enum level: what a host with no slots given has one slot for; 0: a core
    int64_t began;            // by clock_now
    struct placement placement;
    struct launch_options options;
    struct map host_numbers; // by a hash of the name

    // Which host a rank goes to depends on the hardware of hosts other than this one, as with a hostfile that
    // gives no slots. Ask their daemons for host_shape_measure before plan_map, which otherwise takes them to
    // be like this host.
    bool needs_shapes;
};

// If nothing else names hosts, the first of these variables that is set names a hostfile. Ends with NULL.
extern char *const hydras_hostfile_variables[];

// Reads the command line and the settings, and prints warnings. For --help and --version it prints and exits.
status plan_read(struct launch_plan *plan, char **argv);

status host_shape_measure(const struct placement *placement, struct host_shape *shape);

// Decides how many ranks each program has, and the host of each.
status plan_map(struct launch_plan *plan);

// Prints each host's ranks. In a dry run it adds their bindings, as if every host were like this one.
void plan_print_map(const struct launch_plan *plan, FILE *to);

struct binding {
    cpu_set_t *cpus; // for sched_setaffinity(0, bindings.set_bytes, cpus); NULL: not bound
    char *description;
    uint32_t place; // see boot/boot.h
};

struct bindings {
    struct binding *of_rank; // by local rank
    size_t set_bytes;
    bool oversubscribed; // ranks must share CPUs, by affinity, binding or cgroup quota
};

// Computes the bindings of the `rank_count` ranks of the calling host. `rankfile_cpus` is their
// plan_rank.cpus, or NULL.
status bindings_compute(struct bindings *bindings, const struct placement *placement, int rank_count,
                        char *const *rankfile_cpus);
void bindings_free(struct bindings *bindings, int rank_count);

// A rank's CPUs, divided among the ranks that have the same ones. At least 1.
int bindings_cpu_share(const struct bindings *bindings, int rank_count, int local_rank);

// Whether "NAME=VALUE" of mpirun's environment belongs to its host or login, and so stays off other hosts.
bool environment_is_host_bound(const char *entry);

// Tells the ranks where rank 0 is, as Open MPI does. plan_map calls it.
void environment_add_job_address(struct launch_plan *plan);
