// The ways of naming hosts. Each adds its hosts and slots to the plan, and appends to a list that keeps the
// order in which they were named.
#pragma once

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

// Where the lines of a file of hosts go.
struct reading {
    struct plan *plan;
    struct host_list *list;
};

// What the command line asks for one program.
struct app_request {
    int rank_count; // 0: one for each slot
    char *host_names, *hostfile;
    struct host_list hosts;
};

// From `low` to RANKS_MAX. The failure starts with `where`, and names the `things` that are counted.
status parse_count(const char *text, int low, int *count, const char *things, const char *where);

// `name` may start with "user@". `slots` is 0 for one on each core; a host that is named again adds up.
status hosts_add(struct plan *plan, struct host_list *list, const char *name, int slots, const char *where);

void hosts_add_local(struct plan *plan, struct host_list *list);

// Whether they are the same, or one is the other without its domain.
bool host_names_agree(const char *a, const char *b);

// "a,b:4", where a name alone is one slot, and "+n2" is the third host of those already known.
status hosts_read_names(struct plan *plan, struct host_list *list, const char *names);

status hosts_read_file(struct plan *plan, struct host_list *list, const char *path);

// Gives one entry for each rank, in rank order.
status hosts_read_rankfile(struct plan *plan, struct host_list *list, const char *path);

enum scheduler scheduler_in_use(void);

// Outside a batch job it adds nothing.
status hosts_read_allocation(struct plan *plan, struct host_list *list);

// What plan.needs_shapes says.
bool plan_depends_on_other_hosts(const struct plan *plan);
