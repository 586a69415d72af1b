#include "boot/liveness.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "boot/boot.h"
#include "boot/protocol.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// env -i, because srun would take the running step's variables for options of this second step.
#define ON_EVERY_HOST                                                                                        \
    "env -i PATH=\"$PATH\" LD_LIBRARY_PATH=\"$LD_LIBRARY_PATH\" ${SLURM_CONF:+SLURM_CONF=\"$SLURM_CONF\"} "  \
    "timeout 30 srun --jobid=\"$SLURM_JOB_ID\" --nodelist=\"$SLURM_STEP_NODELIST\" "                         \
    "--nodes=\"$SLURM_STEP_NUM_NODES\" --ntasks=\"$SLURM_STEP_NUM_NODES\" --job-name=dunlin-roll-call "      \
    "--overlap --mem=0 --gres=none --mpi=none --cpu-bind=none --kill-on-bad-exit=0 --input=none "
#define STEP "\"$SLURM_JOB_ID.$SLURM_STEP_ID\""

// scontrol knows only its own host, and exits with 1 if the step has no task left there.
static const char question[] =
    ON_EVERY_HOST "sh -c 'scontrol listpids \"$0\"; test $? -le 1 && echo answered' " STEP " 2>/dev/null";

enum { NOBODY = -1, FIRST_TURN = 2, TURNS_PER_JOIN_TIMEOUT = 5, RANK_COLUMN = 4 };

static struct {
    struct foreign_task task;
    int64_t began, turn;
} roll_call;

void liveness_begin(const struct foreign_task *task)
{
    if (!getenv("SLURM_STEP_ID") || getenv("SLURM_HET_SIZE") ||
        number_in_variable("SLURM_STEP_NUM_TASKS", 0) != task->size ||
        number_in_variable("SLURM_PROCID", -1) != task->rank)
        return;
    roll_call.task = *task;
    roll_call.began = clock_now();
    // Ranks of one host tend to die together, so a large prime scatters the turns over the hosts.
    roll_call.turn = roll_call.task.rank * INT64_C(2654435761) % roll_call.task.size;
}

// The intervals between checks grow, since each check is a step that Slurm records.
static int64_t next_turn_time(void)
{
    double intervals =
        FIRST_TURN + (double)roll_call.turn + (double)roll_call.turn * (double)roll_call.turn / 8;
    double delay = intervals * (double)(settings.join_timeout * SECOND) / TURNS_PER_JOIN_TIMEOUT;
    return roll_call.task.size && delay < (double)(INT64_MAX / 2) ? roll_call.began + (int64_t)delay
                                                                  : INT64_MAX;
}

// NOBODY if all ranks are alive, or if some host has not answered.
static int first_dead_rank(void)
{
    FILE *answer = popen(question, "re"); // NOLINT(cert-env33-c)
    if (!answer)
        return NOBODY;
    SCOPED bool *alive = allocate_zeroed((size_t)roll_call.task.size, sizeof *alive);
    int hosts = 0, rank = 0;
    for (char line[256]; fgets(line, sizeof line, answer);) {
        SCOPED_STRINGS words = text_split(line, " \n");
        hosts += strcmp(line, "answered\n") == 0;
        if (words.count > RANK_COLUMN &&
            text_to_int(words.items[RANK_COLUMN], 0, roll_call.task.size - 1, &rank))
            alive[rank] = true;
    }
    pclose(answer);
    if (hosts != number_in_variable("SLURM_STEP_NUM_NODES", 0) || !alive[roll_call.task.rank])
        return NOBODY;
    for (rank = 0; rank < roll_call.task.size; rank++)
        if (!alive[rank])
            return rank;
    return NOBODY;
}

static bool is_readable(int descriptor, int64_t nanoseconds)
{
    struct timespec limit = {larger(nanoseconds, 0) / SECOND, larger(nanoseconds, 0) % SECOND};
    return ppoll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, &limit, NULL) > 0;
}

// A host that is slow to start its tasks looks as if they had died, so Slurm is asked twice, a second apart.
// After the deadline nothing is concluded, since ranks may have exited because of the deadline itself.
void liveness_check_if_due(int descriptor, int64_t deadline)
{
    if (clock_now() < next_turn_time())
        return;
    roll_call.turn += roll_call.task.size;
    int dead = first_dead_rank();
    if (dead == NOBODY || is_readable(descriptor, SECOND) || first_dead_rank() != dead ||
        is_readable(descriptor, 0) || clock_now() >= deadline)
        return;
    dprintf(STDERR_FILENO,
            "dunlin: rank %d on %s: rank %d has ended without joining the job in MPI_Init, so the job cannot "
            "start; if it failed, srun has said how. Every task must call MPI_Init, " RUN_ALONE_ADVICE "\n",
            roll_call.task.rank, boot_host_name(0), dead);
    slurm_remove_meeting_file();
    // SIGKILL for a step that is just ending can stall Slurm's daemon until it drains the node.
    if (system("scancel --quiet --signal=TERM " STEP) != 0) // NOLINT(cert-env33-c)
        dprintf(STDERR_FILENO, "dunlin: scancel could not end the other ranks; srun -K would\n");
    _exit(1);
}

bool liveness_await(int descriptor, int64_t until)
{
    while (!is_readable(descriptor, smaller(until, next_turn_time()) - clock_now())) {
        if (clock_now() >= until)
            return false;
        liveness_check_if_due(descriptor, INT64_MAX);
    }
    return true;
}
