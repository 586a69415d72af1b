// Starting child processes, as a shell would, and killing what a failed job leaves.
#pragma once

#include "base/compiler.h"

#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/types.h>

struct process {
    pid_t id; // 0 before it starts and after it ends
    void (*ended)(struct process *process, int wait_status);
    void (*stopped)(struct process *process, int signal_number); // optional
};

struct recipe {
    const char *program; // searched for in our own PATH unless it has a slash
    char *const *argv, *const *environment;
    int streams[3];   // what become its standard streams; 0, 1 and 2 leave them as ours
    bool own_group;   // if not, it can ask questions on the terminal, and ignores Ctrl-C
    bool own_session; // it has no terminal at all
    const cpu_set_t *cpus;
    size_t cpu_bytes;
};

// The state that this process inherited, and that its children start with. It holds no pointers, so it can go
// to other hosts.
extern struct inheritance {
    sigset_t ignored, blocked;
    mode_t umask;
    int nice;
    rlim_t open_files, stack_bytes, core_bytes; // the soft limits
} inherited;

// Notes `inherited`, makes orphaned descendants our children, fills closed standard streams and raises our
// own limit on open files. Each of the launcher's processes starts with it.
void process_take_charge(void);

// Takes over what mpirun inherited on its own host. Limits only rise, since a login host's are often low.
void process_inherit(const struct inheritance *mpiruns);

// The process is killed if we die. Returns false and sets errno if the program could not be started.
bool process_start(struct process *process, const struct recipe *recipe);

// For a child that was started in another way.
void process_watch(struct process *process, pid_t id);

// Calls `ended` or `stopped` for each child that has ended or stopped.
void process_reap(void);

// Signals our children outside our own process group, and returns whether there were any. It spares those
// that have detached themselves: they are in a session of their own, and write to no pipe or terminal.
bool process_signal_orphans(int number);

// Kills the children that process_signal_orphans would signal, with their descendants, and waits for them.
void process_sweep(void);

// Searches a list like PATH, which may be NULL. The caller frees the result, if any.
char *find_executable(const char *folders, const char *name);

// For a forked child, whose copy of a pipe or socket would keep that open. Linux 4.18 has no close_range.
void close_files_above(int last_kept, int exception);

// As mkdir -p, for the folder of a file. A failure shows when the file is opened.
void make_folders_above(char *path);

// A descriptor of /dev/null that stays open.
int null_device(void);

// The exit status that a shell would report: 128 plus the number for a signal.
int exit_status_of(int wait_status);

// These three return text that lasts until their next call.
const char *describe_signal(int number);   // "signal 9 (SIGKILL, Killed)"
const char *describe_end(int wait_status); // "exited with status 3", "was killed by signal ..."
const char *describe_errno(void);          // also names the limit to raise, if one was hit
