#include "mpirun/process.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/status.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

struct inheritance inherited;

static struct map watched; // by process id

static struct rlimit limit_of(int resource)
{
    struct rlimit limit = {0};
    getrlimit(resource, &limit);
    return limit;
}

// Sets the soft limit, as far as the hard limit allows.
static void set_limit(int resource, rlim_t wanted)
{
    rlim_t most = limit_of(resource).rlim_max;
    setrlimit(resource, &(struct rlimit){wanted < most ? wanted : most, most});
}

static void note_inheritance(void)
{
    inherited = (struct inheritance){.umask = umask(0),
                                     .nice = getpriority(PRIO_PROCESS, 0),
                                     .open_files = limit_of(RLIMIT_NOFILE).rlim_cur,
                                     .stack_bytes = limit_of(RLIMIT_STACK).rlim_cur,
                                     .core_bytes = limit_of(RLIMIT_CORE).rlim_cur};
    umask(inherited.umask);
    sigprocmask(SIG_BLOCK, NULL, &inherited.blocked);
    struct sigaction action;
    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&inherited.ignored, number);
}

void process_inherit(const struct inheritance *mpiruns)
{
    inherited.ignored = mpiruns->ignored;
    inherited.blocked = mpiruns->blocked;
    umask(mpiruns->umask);
    if (mpiruns->nice > inherited.nice)
        setpriority(PRIO_PROCESS, 0, mpiruns->nice);
    if (mpiruns->open_files > inherited.open_files)
        inherited.open_files = mpiruns->open_files;
    if (mpiruns->stack_bytes > inherited.stack_bytes)
        set_limit(RLIMIT_STACK, mpiruns->stack_bytes);
    if (mpiruns->core_bytes > inherited.core_bytes)
        set_limit(RLIMIT_CORE, mpiruns->core_bytes);
}

void process_take_charge(void)
{
    if (!inherited.open_files) // a daemon keeps its parent's
        note_inheritance();
    set_limit(RLIMIT_NOFILE, RLIM_INFINITY);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (int stream = 0; stream < 3; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
}

// Runs in the parent's memory, so it makes only system calls. Returns only if it fails.
static void become(const struct recipe *recipe, pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        return;
    for (int number = 1; number < NSIG; number++)
        signal(number, sigismember(&inherited.ignored, number) ? SIG_IGN : SIG_DFL);
    if (recipe->own_session) {
        setsid();
    } else if (recipe->own_group) {
        setpgid(0, 0);
    } else {
        signal(SIGINT, SIG_IGN);
        signal(SIGQUIT, SIG_IGN);
    }
    for (int stream = 0; stream < 3; stream++)
        if (recipe->streams[stream] != stream && dup2(recipe->streams[stream], stream) < 0)
            return;
    if (recipe->cpus && sched_setaffinity(0, recipe->cpu_bytes, recipe->cpus))
        return;
    set_limit(RLIMIT_NOFILE, inherited.open_files);
    sigprocmask(SIG_SETMASK, &inherited.blocked, NULL);
    execvpe(recipe->program, recipe->argv, recipe->environment);
}

bool process_start(struct process *process, const struct recipe *recipe)
{
    static volatile int child_error;
    child_error = 0;
    pid_t parent = getpid();
    // posix_spawn can set neither affinity, limits nor the signal on a parent's death.
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t id = vfork();
    if (id == 0) {
        become(recipe, parent);
        child_error = errno;
        _exit(127);
    }
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    if (id < 0)
        return false;
    if (child_error) {
        errno = child_error;
        return false;
    }
    process_watch(process, id);
    return true;
}

void process_watch(struct process *process, pid_t id)
{
    process->id = id;
    map_put(&watched, (uint64_t)id, process);
}

void process_reap(void)
{
    int wait_status;
    for (pid_t id; (id = waitpid(-1, &wait_status, WNOHANG | WUNTRACED)) > 0;) {
        struct process *process = map_get(&watched, (uint64_t)id);
        if (process && !WIFSTOPPED(wait_status)) {
            map_remove(&watched, (uint64_t)id);
            process->id = 0;
            process->ended(process, wait_status);
        } else if (process && process->stopped) {
            process->stopped(process, WSTOPSIG(wait_status));
        }
    }
}

static bool is_child(pid_t id)
{
    siginfo_t unused;
    return waitid(P_PID, (id_t)id, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static bool is_detached(pid_t id)
{
    SCOPED char *output = format_string("/proc/%d/fd/%d", id, STDOUT_FILENO);
    struct statfs facts = {0};
    statfs(output, &facts);
    return getsid(id) != getsid(0) && facts.f_type != PIPEFS_MAGIC && facts.f_type != DEVPTS_SUPER_MAGIC;
}

bool process_signal_orphans(int number)
{
    siginfo_t unused;
    DIR *processes = waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) ? NULL : opendir("/proc");
    if (!processes)
        return false;
    bool found = false;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id <= 0 || !is_child(id) || getpgid(id) == getpgrp() || is_detached(id) || kill(id, number))
            continue;
        found = true;
        if (number == SIGKILL)
            waitpid(id, NULL, 0);
    }
    closedir(processes);
    return found;
}

// Killing a child makes its children ours, so this repeats until none is left.
void process_sweep(void)
{
    while (process_signal_orphans(SIGKILL))
        continue;
}

char *find_executable(const char *folders, const char *name)
{
    for (const char *folder = folders; folder && *folder; folder += *folder == ':') {
        int length = (int)strcspn(folder, ":");
        char *file = length ? format_string("%.*s/%s", length, folder, name) : format_string("./%s", name);
        struct stat facts;
        if (stat(file, &facts) == 0 && S_ISREG(facts.st_mode) && access(file, X_OK) == 0)
            return file;
        free(file);
        folder += length;
    }
    return NULL;
}

void close_files_above(int last_kept, int exception)
{
    DIR *files = opendir("/proc/self/fd");
    if (!files)
        die("cannot read /proc/self/fd: %m");
    for (const struct dirent *entry; (entry = readdir(files));) {
        int file = (int)strtol(entry->d_name, NULL, 10);
        if (file > last_kept && file != exception && file != dirfd(files))
            close(file);
    }
    closedir(files);
}

void make_folders_above(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
}

int null_device(void)
{
    static int descriptor = -1;
    if (descriptor < 0)
        descriptor = open("/dev/null", O_RDWR | O_CLOEXEC);
    return descriptor;
}

int exit_status_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

const char *describe_signal(int number)
{
#define NAMED(signal) [signal] = #signal ", "
    static const char *const names[NSIG] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),  NAMED(SIGTRAP), NAMED(SIGABRT),
        NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL), NAMED(SIGUSR1), NAMED(SIGSEGV), NAMED(SIGUSR2),
        NAMED(SIGPIPE), NAMED(SIGALRM), NAMED(SIGTERM), NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGSYS)};
#undef NAMED
    static char text[96];
    snprintf(text, sizeof text, "signal %d (%s%s)", number, names[number] ? names[number] : "",
             strsignal(number));
    return text;
}

const char *describe_end(int wait_status)
{
    static char text[128];
    if (WIFSIGNALED(wait_status))
        snprintf(text, sizeof text, "was killed by %s", describe_signal(WTERMSIG(wait_status)));
    else
        snprintf(text, sizeof text, "exited with status %d", WEXITSTATUS(wait_status));
    return text;
}

const char *describe_errno(void)
{
    static char text[160];
    if (errno == EMFILE)
        snprintf(text, sizeof text, "%m; raise the hard limit of ulimit -n, which is %llu",
                 (unsigned long long)limit_of(RLIMIT_NOFILE).rlim_max);
    else if (errno == EFBIG)
        snprintf(text, sizeof text, "%m; raise the limit of ulimit -f");
    else
        snprintf(text, sizeof text, errno == EAGAIN ? "%m; the limit of ulimit -u may be too low" : "%m");
    return text;
}
