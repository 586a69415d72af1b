// dunlin status [JOB]: what every rank of a running job is doing.
#include "mpirun/hangs/status.h"

#include "base/memory.h"
#include "base/text.h"
#include "dunlin/commands.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 10 };

// Returns how many of this user's jobs have their mpirun on this host.
static size_t find_jobs(int **numbers)
{
    FILE *sockets = fopen("/proc/net/unix", "re");
    size_t count = 0;
    for (char line[512]; sockets && fgets(line, sizeof line, sockets);) {
        unsigned flags = 0, user = 0;
        int number = 0;
        // Only a listening socket has flags. Its connections bear the same name.
        // NOLINTNEXTLINE(cert-err34-c)
        if (sscanf(line, "%*s %*s %*s %x %*s %*s %*s @" STATUS_SOCKET_NAME, &flags, &user, &number) == 3 &&
            flags && user == geteuid()) {
            *numbers = reallocate(*numbers, count + 1, sizeof **numbers);
            (*numbers)[count++] = number;
        }
    }
    if (sockets)
        fclose(sockets);
    return count;
}

static FILE *connect_to_job(int number)
{
    struct sockaddr_un address;
    socklen_t bytes = status_address(number, &address);
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return NULL;
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (connect(descriptor, (struct sockaddr *)&address, bytes) == 0 && local_peer_is_own(descriptor, NULL))
        return fdopen(descriptor, "r");
    close(descriptor);
    return NULL;
}

static int show_job(int number, bool heading_only)
{
    FILE *answer = connect_to_job(number);
    if (!answer) {
        fprintf(stderr, "dunlin: you have no job %d on this host; `dunlin status` lists your jobs\n", number);
        return EXIT_FAILURE;
    }
    SCOPED char *line = NULL;
    size_t room = 0, lines = 0;
    while (!(heading_only && lines) && getline(&line, &room, answer) > 0) {
        fputs(line, stdout);
        lines++;
    }
    fclose(answer);
    if (lines == 0)
        fprintf(stderr, "dunlin: job %d does not answer: its mpirun is stopped or ending\n", number);
    return lines ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int show_all_jobs(void)
{
    SCOPED int *numbers = NULL;
    size_t count = find_jobs(&numbers);
    if (count == 0) {
        fputs("dunlin: you have no running job whose mpirun is on this host\n", stderr);
        return EXIT_FAILURE;
    }
    if (count == 1)
        return show_job(numbers[0], false);
    for (size_t i = 0; i < count; i++)
        show_job(numbers[i], true);
    puts("to see the ranks of one of these jobs, run: dunlin status JOB");
    return EXIT_SUCCESS;
}

int command_status(int argc, char **argv)
{
    if (argc == 1)
        return show_all_jobs();
    int number = 0;
    if (argc > 2 || !text_to_int(argv[1], 1, INT_MAX, &number)) {
        fputs("usage: dunlin status [JOB], where JOB is the process id of the job's mpirun\n", stderr);
        return 2;
    }
    return show_job(number, false);
}
