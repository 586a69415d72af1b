// What the launcher does for dynamic processes: it starts further jobs, and keeps published names.
// A singleton gets a launcher on the first of these calls, and boot_descriptor changes from -1 to its socket.
#pragma once

#include "base/list.h"
#include "base/status.h"

enum { BOOT_TEXT_BYTES = 1024 };

// Filled in by boot_poll, or at once. It stays in place until it is done.
struct boot_answer {
    bool done;
    status error;
    char text[BOOT_TEXT_BYTES];
    struct list link;
    int32_t serial, error_class;
};

// Pointers other than `command` may be NULL.
struct spawned_program {
    const char *command;
    char *const *arguments; // without the program's name; ends with NULL
    int count;
    const char *directory, *hosts, *hostfile, *path;
    char *const *environment; // NAME=VALUE additions, among which others are skipped; ends with NULL
};

// Done when every new rank has called MPI_Init, or with MPI_ERR_SPAWN. From then on, a failure in either job
// ends both.
void boot_spawn_begin(const struct spawned_program *programs, int count, const char *parent_port,
                      struct boot_answer *answer);

// What the spawner of this job gave as `parent_port`; NULL if the job was not spawned.
const char *boot_parent_port(void);

// A name lasts until its job ends. It is seen by all jobs of the user whose launchers run on the same host.
void boot_publish_begin(const char *name, const char *port, struct boot_answer *answer);   // MPI_ERR_SERVICE
void boot_unpublish_begin(const char *name, const char *port, struct boot_answer *answer); // MPI_ERR_SERVICE
void boot_lookup_begin(const char *name, struct boot_answer *answer); // the port in `text`, or MPI_ERR_NAME
