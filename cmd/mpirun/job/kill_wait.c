#include "mpirun/job/kill_wait.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SLURM_DEFAULT_SECONDS = 30 };

// The job's state is checked too, because Slurm may signal only its own tasks, and not mpirun.
int slurm_kill_wait(bool got_sigterm)
{
    static const char question[] = "exec </dev/null 2>&1; timeout -s KILL 5 sh -c 'scontrol show config; "
                                   "scontrol show job \"$SLURM_JOB_ID\"'";
    FILE *answer = getenv("SLURM_JOB_ID") ? popen(question, "re") : NULL; // NOLINT(cert-env33-c)
    if (!answer)
        return 0;
    int seconds = SLURM_DEFAULT_SECONDS;
    bool is_ending = got_sigterm;
    for (char line[256]; fgets(line, sizeof line, answer);) {
        SCOPED_STRINGS words = text_split(line, " =\n");
        if (words.count > 1 && strcmp(words.items[0], "KillWait") == 0)
            text_to_int(words.items[1], 0, UINT16_MAX, &seconds);
        else if (words.count > 1 && strcmp(words.items[0], "JobState") == 0)
            is_ending |= strcmp(words.items[1], "RUNNING") != 0;
    }
    pclose(answer);
    return is_ending ? seconds : 0;
}
