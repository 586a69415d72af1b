// The ways of naming hosts. Each adds its hosts and slots to the plan, and appends to a list that keeps the
// order in which they were named.
#pragma once

#include "mpirun/plan/host_names.h"
#include "mpirun/plan/plan.h"

enum { RANKS_MAX = 1 << 24, HOSTS_MAX = 1 << 20 };

struct host_list {
    struct host_entry {
        int host;
        int slots;  // 0: not given
        char *cpus; // from a rankfile
    } * entries;
    int count;
};

// Where the hosts that are being read go.
struct reading {
    struct launch_plan *plan;
    struct host_list *list;
};

// What the command line asks for one program.
struct app_request {
    int rank_count; // 0: one for each slot
    char *host_names, *hostfile;
    struct host_list hosts;
};

// ---- hosts.c: a plan's hosts

// Parses a number from `low` to RANKS_MAX. An error starts with `where`, and names the `things` counted.
status parse_count(const char *text, int low, int *count, const char *things, const char *where);

// `name` may start with "user@". `slots` is 0 for one on each core. A host named again gains more slots.
status hosts_add(const struct reading *to, const char *name, int slots, const char *where);

// NULL if the plan has no such host. With `any_domain`, the two names may differ by a domain.
struct plan_host *hosts_find(const struct launch_plan *plan, const char *name, bool any_domain);

// ---- allocation.c: the batch job's hosts

enum scheduler scheduler_in_use(void);

// Whether the settings let that batch system's own command start the daemons.
bool scheduler_may_launch(enum scheduler scheduler);

status allocation_read(const struct reading *to);

// Finds the host that the user means by a name or an address, and fails if it is outside the allocation.
// Gives NULL where there is no allocation to keep to.
status allocation_find(const char *name, const char *where, const struct plan_host **found);

// ---- hostfile.c: the syntax of lists, hostfiles and rankfiles

// Hosts as they were written. A name may also be relative (+n2, +e:3), or an exclusion (^name).
struct host_specs {
    struct host_spec {
        char *name, *where;
        int slots, max_slots; // 0: not given
        char *cpus;           // from a rankfile
    } * items;
    int count;
};

// "a,b:4", where a name alone is one slot.
status hostfile_parse_names(struct host_specs *specs, const char *names, const char *where);
status hostfile_parse(struct host_specs *specs, const char *path);

// Gives one host_spec for each rank, in rank order.
status hostfile_parse_ranks(struct host_specs *specs, const char *path);

// ---- host_list.c: each program's hosts

// `rankfile` may be NULL.
status hosts_choose(struct launch_plan *plan, const char *rankfile);

// Computes plan.needs_shapes. It is in map.c.
bool plan_depends_on_other_hosts(const struct launch_plan *plan);
