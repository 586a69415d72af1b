// dunlin status [JOB]: what every rank of a running job is doing.
#include "mpirun/hangs/status.h"

#include "base/memory.h"
#include "base/text.h"
#include "boot/local_socket.h"
#include "dunlin/commands.h"

#include <ctype.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 10 };

// `socket_name` ends in the job's ids. PBS's may be typed without the server's name.
static bool has_id(const char *socket_name, const char *wanted)
{
    SCOPED_STRINGS ids = text_split(strchr(socket_name, ',') + 1, ",");
    for (int i = 0; i < ids.count; i++) {
        const char *rest = text_after(ids.items[i], wanted);
        if (rest && (!*rest || *rest == '.'))
            return true;
    }
    return false;
}

// The status sockets of this user's jobs, or for root, of everyone's. `id` may be NULL.
static struct strings find_jobs(const char *id)
{
    SCOPED char *prefix = geteuid() ? format_string(STATUS_SOCKET_PREFIX "%u,", geteuid())
                                    : duplicate_string(STATUS_SOCKET_PREFIX);
    struct strings names = {0};
    FILE *sockets = fopen("/proc/net/unix", "re");
    for (char line[512], name[128]; sockets && fgets(line, sizeof line, sockets);) {
        unsigned flags = 0; // only a listening socket has any; its connections have the same name
        // NOLINTNEXTLINE(cert-err34-c)
        if (sscanf(line, "%*s %*s %*s %x %*s %*s %*s @%127s", &flags, name) == 2 && flags &&
            text_after(name, prefix) && strchr(name, ',') && (!id || has_id(name, id)))
            strings_add(&names, duplicate_string(name));
    }
    if (sockets)
        fclose(sockets);
    return names;
}

// Any user can bind a socket of this name, so the owner is checked with the kernel.
static FILE *connect_to_job(const char *name, uid_t *owner)
{
    struct sockaddr_un address;
    socklen_t bytes = local_address(&address, name);
    struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return NULL;
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    bool is_connected = connect(descriptor, (struct sockaddr *)&address, bytes) == 0;
    *owner = local_peer(descriptor).uid;
    if (is_connected && (*owner == geteuid() || geteuid() == 0))
        return fdopen(descriptor, "r");
    close(descriptor);
    return NULL;
}

static void print_owner(uid_t owner)
{
    const struct passwd *user = getpwuid(owner);
    if (user)
        printf("%s's ", user->pw_name);
    else
        printf("user %u's ", owner);
}

static bool show_job(const char *name, bool heading_only)
{
    uid_t owner = 0;
    FILE *answer = connect_to_job(name, &owner);
    int character = answer ? getc(answer) : EOF;
    bool answered = character != EOF;
    if (answered && owner != geteuid())
        print_owner(owner);
    // Another user's text must not control root's terminal.
    for (; character != EOF; character = heading_only && character == '\n' ? EOF : getc(answer))
        putchar(iscntrl(character) && character != '\n' ? '?' : character);
    if (answer)
        fclose(answer);
    if (!answered)
        fprintf(stderr, "dunlin: job %ld does not answer: its mpirun is stopped or ending\n",
                strtol(strchr(name, ',') + 1, NULL, 10));
    return answered;
}

int command_status(int argc, char **argv)
{
    const char *id = argv[1];
    if (argc > 2 || (id && !isdigit((unsigned char)*id))) {
        fputs("usage: dunlin status [JOB], where JOB is mpirun's process id or the batch job's id\n", stderr);
        return 2;
    }
    SCOPED_STRINGS jobs = find_jobs(id);
    const char *who = geteuid() ? "you have" : "there is";
    if (jobs.count == 0 && id)
        fprintf(stderr, "dunlin: %s no job %s on this host; `dunlin status` lists the jobs\n", who, id);
    else if (jobs.count == 0)
        fprintf(stderr, "dunlin: %s no running job on this host\n", who);
    bool is_list = !id && jobs.count > 1, answered = false;
    for (int i = 0; i < jobs.count; i++)
        answered |= show_job(jobs.items[i], is_list);
    if (is_list)
        puts("to see the ranks of one of these jobs, run: dunlin status JOB");
    return answered ? EXIT_SUCCESS : EXIT_FAILURE;
}
