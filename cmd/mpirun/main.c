#include "boot/protocol.h"
#include "mpirun/job/adopt.h"
#include "mpirun/job/job.h"
#include "mpirun/job/spawned.h"
#include "mpirun/process.h"
#include "mpirun/tree/relay.h"

#include <string.h>

int main(int argc, char **argv)
{
    process_take_charge();
    const char *role = argc > 1 ? argv[1] : "";
    if (strcmp(role, ADOPT_OPTION) == 0)
        adopt_run(argc - 2, argv + 2);
    if (strcmp(role, RELAY_OPTION) == 0)
        relay_run(argc - 2, argv + 2);

    static struct plan plan;
    status result = strcmp(role, SPAWNED_OPTION) == 0 ? spawned_read_plan(&plan) : plan_read(&plan, argv);
    if (result)
        die("%s", status_message(result));
    job_run(&plan);
}
