#include "mpirun/job/job.h"
#include "mpirun/process.h"
#include "mpirun/tree/relay.h"

#include <string.h>

int main(int argc, char **argv)
{
    process_take_charge();
    if (argc > 1 && strcmp(argv[1], RELAY_OPTION) == 0)
        relay_run(argc - 2, argv + 2);

    static struct plan plan;
    status result = plan_read(&plan, argc, argv);
    if (result)
        die("%s", status_message(result));
    job_run(&plan);
}
