// Plain srun, which offers no PMI. The contact goes through a private file in a folder that all hosts
// share.
#include "base/clock.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/settings.h"
#include "boot/foreign.h"
#include "boot/liveness.h"
#include "boot/private_file.h"
#include "boot/protocol.h"

#include <errno.h>
#include <unistd.h>

static const int64_t FIRST_PAUSE = MILLISECOND, LONGEST_PAUSE = 200 * MILLISECOND;

static char *path;

int slurm_tasks_per_host(int size)
{
    int hosts = number_in_variable("SLURM_STEP_NUM_NODES", 0);
    return hosts ? size / hosts : 1;
}

static status open_step(struct foreign_task *task)
{
    task->rank = number_in_variable("SLURM_PROCID", -1);
    task->size = number_in_variable("SLURM_STEP_NUM_TASKS", 0);
    task->local_size = slurm_tasks_per_host(task->size);
    // srun's port tells a requeued job from its earlier run, and from the same number on another cluster. But
    // each part of a heterogeneous job has a port of its own.
    int run =
        number_in_variable(getenv("SLURM_HET_SIZE") ? "SLURM_RESTART_COUNT" : "SLURM_SRUN_COMM_PORT", 0);
    SCOPED char *name = format_string("step-%d.%d-%d", number_in_variable("SLURM_JOB_ID", 0),
                                      number_in_variable("SLURM_STEP_ID", 0), run);
    task->job_name = hash_text(0, name);
    path = private_file_path(name);
    return OK;
}

static status await_contact(char contact[CONTACT_BYTES])
{
    int64_t deadline = clock_now() + settings.join_timeout * SECOND;
    for (int64_t pause = FIRST_PAUSE; !private_file_read(path, contact, CONTACT_BYTES); pause *= 2) {
        if (errno != ENOENT || clock_now() > deadline)
            return fail(MPI_ERR_OTHER, "cannot read %s, which rank 0 should have written (%m). " SRUN_ADVICE,
                        path);
        pause = smaller(pause, LONGEST_PAUSE);
        usleep((useconds_t)(pause / MICROSECOND));
        liveness_check_if_due(-1, deadline);
    }
    return OK;
}

static status share(const struct foreign_task *task, char contact[CONTACT_BYTES])
{
    if (task->rank != 0)
        return await_contact(contact);
    if (!private_file_write(path, contact))
        return fail(MPI_ERR_OTHER, "cannot write %s for the other ranks (%m). " SRUN_ADVICE, path);
    return OK;
}

void slurm_remove_meeting_file(void)
{
    if (path)
        unlink(path);
}

static void remove_file(const struct foreign_task *task)
{
    if (task->rank == 0)
        slurm_remove_meeting_file();
    free(path);
    path = NULL;
}

const struct foreign_launcher slurm_launcher = {.open = open_step, .share = share, .joined = remove_file};
