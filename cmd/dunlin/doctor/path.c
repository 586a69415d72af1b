// Whether typing "mpirun" starts this Dunlin.
#include "base/install.h"
#include "base/memory.h"
#include "dunlin/doctor/checks.h"
#include "dunlin/doctor/findings.h"
#include "mpirun/plan/host_names.h"

#include <string.h>

static const struct finding_kind other_mpirun = {
    WARNING, "another mpirun comes first on PATH, so jobs that are started with it do not use this Dunlin",
    "Run `eval \"$(dunlin use)\"`, or `module load dunlin`, after whatever else changes PATH."};

void check_path(void)
{
    SCOPED char *own = format_string("%s/bin/mpirun", install_prefix());
    static const char *const commands[] = {"mpirun", "mpiexec"};
    for (size_t i = 0; i < LENGTH(commands); i++) {
        SCOPED char *found = find_executable(getenv("PATH"), commands[i]);
        SCOPED char *file = found ? realpath(found, NULL) : NULL;
        if (file && strcmp(file, own) != 0) {
            findings_add(&other_mpirun, host_own_name(), "%s is %s, and Dunlin's is %s", commands[i], found,
                         own);
            return;
        }
    }
}
