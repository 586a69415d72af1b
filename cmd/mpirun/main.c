#include "boot/protocol.h"
#include "mpirun/job/adopt.h"
#include "mpirun/job/job.h"
#include "mpirun/job/spawned.h"
#include "mpirun/process.h"
#include "mpirun/tree/proxy.h"

#include <string.h>

int main(int argc, char **argv)
{
    process_take_charge();
    const char *role = argc > 1 ? argv[1] : "";
    if (strcmp(role, ADOPT_OPTION) == 0)
        adopt_run(argc - 2, argv + 2);
    if (strcmp(role, PROXY_OPTION) == 0)
        proxy_run(argc - 2, argv + 2);

    static struct launch_plan plan;
    die_on_error(strcmp(role, SPAWNED_OPTION) == 0 ? spawned_read_plan(&plan) : plan_read(&plan, argv));
    job_run(&plan);
}
