// The PMI-1 protocol, which Hydra and srun --mpi=pmi2 speak: lines of KEY=VALUE words on an inherited socket.
#include "base/map.h"
#include "base/memory.h"
#include "boot/foreign.h"
#include "boot/protocol.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LINE_BYTES = 2048, NAME_BYTES = 512 };

static struct {
    int server, rank;
    char reply[LINE_BYTES], space[NAME_BYTES];
} pmi;

// Servers differ in the words that they add, and in their order.
static bool find_in_reply(const char *key, char *value, size_t room)
{
    size_t length = strlen(key);
    for (const char *word = pmi.reply; *word; word += strcspn(word, " "), word += strspn(word, " "))
        if (strncmp(word, key, length) == 0 && word[length] == '=')
            return snprintf(value, room, "%.*s", (int)strcspn(word + length + 1, " "), word + length + 1) >=
                   0;
    return false;
}

static status ask(const char *request)
{
    SCOPED char *line = format_string("%s\n", request);
    int shown = (int)strcspn(request, " "); // the rest may hold the secret
    bool sent = TEMP_FAILURE_RETRY(send(pmi.server, line, strlen(line), MSG_NOSIGNAL)) >= 0;
    if (sent)
        await_other_ranks(pmi.server, pmi.rank);
    for (size_t used = 0; used == 0 || pmi.reply[used - 1] != '\n';) {
        ssize_t got =
            sent ? TEMP_FAILURE_RETRY(read(pmi.server, pmi.reply + used, sizeof pmi.reply - 1 - used)) : 0;
        if (got <= 0)
            return fail(MPI_ERR_OTHER, "the launcher's PMI server hung up at %.*s", shown, request);
        used += (size_t)got;
        pmi.reply[used] = '\0';
    }
    pmi.reply[strcspn(pmi.reply, "\n")] = '\0';
    char code[16];
    if (find_in_reply("rc", code, sizeof code) && strcmp(code, "0") != 0)
        return fail(MPI_ERR_OTHER, "the launcher's PMI server refused %.*s: %.200s", shown, request,
                    pmi.reply);
    return OK;
}

static status open_pmi(struct foreign_task *task)
{
    pmi.server = number_in_variable("PMI_FD", -1);
    pmi.rank = task->rank = number_in_variable("PMI_RANK", -1);
    task->size = number_in_variable("PMI_SIZE", 0);
    int here = number_in_variable("MPI_LOCALNRANKS", 0); // Hydra's
    task->local_size = here ? here : slurm_tasks_per_host(task->size);
    status greeting = ask("cmd=init pmi_version=1 pmi_subversion=1");
    if (greeting)
        return fail(MPI_ERR_OTHER,
                    "%s. It serves only the first MPI program of each task: launch each program on its own, "
                    "use srun --mpi=pmix or Dunlin's mpirun, " RUN_ALONE_ADVICE,
                    status_message(greeting));
    TRY(ask("cmd=get_appnum"));
    char number[16];
    if (find_in_reply("appnum", number, sizeof number))
        task->app_number = (int)larger(strtol(number, NULL, 10), 0);
    TRY(ask("cmd=get_my_kvsname"));
    find_in_reply("kvsname", pmi.space, sizeof pmi.space);
    task->job_name = hash_text(0, pmi.space);
    return OK;
}

static status share(const struct foreign_task *task, char contact[CONTACT_BYTES])
{
    SCOPED char *put = format_string("cmd=put kvsname=%s key=dunlin value=%s", pmi.space, contact);
    SCOPED char *get = format_string("cmd=get kvsname=%s key=dunlin", pmi.space);
    if (*contact)
        TRY(ask(put));
    TRY(ask("cmd=barrier_in"));
    if (task->rank != 0) {
        TRY(ask(get));
        find_in_reply("value", contact, CONTACT_BYTES);
    }
    TRY(ask("cmd=finalize"));
    close(pmi.server);
    return OK;
}

const struct foreign_launcher pmi1_launcher = {.open = open_pmi, .share = share};
