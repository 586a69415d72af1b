// Ranks that another launcher started, such as srun, start mpirun and its daemons themselves and are adopted.
//
// So the other launcher only has to carry one string from rank 0 to the others: the contact, which holds
// the address of rank 0's mpirun and the job's secret. After that the job runs as any other does, with the
// same reports.
#pragma once

#include "base/status.h"

enum { CONTACT_BYTES = 1000 };

// What the launcher says about this process.
struct foreign_task {
    int rank, size, app_number;
    int local_size;    // an estimate, but equal to `size` only if the job is known to have one host
    uint64_t job_name; // a hash
};

struct foreign_launcher {
    status (*open)(struct foreign_task *task);
    // Rank 0 gives the contact, and the others get it. In a job of one rank it only closes what is open.
    status (*share)(const struct foreign_task *task, char contact[CONTACT_BYTES]);
    void (*joined)(const struct foreign_task *task); // optional; also after a failure
};

INTERNAL const struct foreign_launcher pmix_launcher, pmi1_launcher, slurm_launcher;

// Joins the job of whichever launcher started this process. It leaves `job` empty if there is no such job.
// `locally` is for boot/late.h.
status foreign_join(bool locally);

// mpirun serves PMI and PMIx to its ranks too, in case they run on another MPI. This removes those variables
// from the environment, so that they are not mistaken for another launcher's, and no child process uses them.
#define OWN_NAMESPACE_PREFIX "dunlin-"
void foreign_hide_own_servers(void);

// The rank that the environment gives, for messages from before the job is joined.
int foreign_rank(void);

// Gives a singleton an mpirun.
status foreign_adopt_singleton(void);

// ---- For the launchers

// `otherwise` unless the variable holds a number.
int number_in_variable(const char *name, int otherwise);

// On average; 1 if it is not known.
int slurm_tasks_per_host(int size);

// Removes the file through which plain srun's tasks get the contact, if there is one.
void slurm_remove_meeting_file(void);

// Waits for a reply that needs all ranks, and warns after the setting join_timeout.
void await_other_ranks(int descriptor, int rank);
