#include "mpirun/host/command.h"

#include "mpirun/words.h"

#include <string.h>

#define JOB_VARIABLES                                                                                        \
    "DUNLIN_* PMI_* MPIR_CVAR_PMI_VERSION=* PMIX_* OMPI_MCA_orte_local_daemon_uri=* "                        \
    "OMPI_MCA_orte_bound_at_launch=* "                                                                       \
    "OMPI_MCA_mpi_oversubscribe=* MPI_LOCAL*"

static struct strings pass_through_env(char *const *word, const struct strings *environment)
{
    struct strings words = {0};
    bool is_env = strcmp(basename(*word), "env") == 0, clears = false;
    words_add(&words, "%s", *word++);
    for (; is_env && *word && **word == '-'; word++) {
        clears |= text_is_among(*word, "- -i --ignore-environment");
        words_add(&words, "%s", *word);
        if (text_is_among(*word, "-u --unset -C --chdir") && word[1])
            words_add(&words, "%s", *++word);
    }
    for (char **entry = environment->items; clears && *entry; entry++)
        if (text_is_among(*entry, JOB_VARIABLES " LD_AUDIT=* GLIBC_TUNABLES=*"))
            words_add(&words, "%s", *entry);
    words_add_all(&words, word);
    return words;
}

static bool runs_apptainer(char *const *argv)
{
    for (char *const *word = argv; word[1]; word++)
        if (text_is_among(basename(*word), "apptainer singularity"))
            return true;
    return text_is_among(*argv, "*.sif");
}

// Both set NAME in the container to the value of their prefixed variable, even with --cleanenv.
static void pass_into_container(struct strings *environment)
{
    for (int i = 0; i < environment->count; i++) {
        if (text_is_among(environment->items[i], JOB_VARIABLES)) {
            environment_put(environment, "APPTAINERENV_%s", environment->items[i]);
            environment_put(environment, "SINGULARITYENV_%s", environment->items[i]);
        }
    }
}

struct strings command_keeping_variables(char *const *argv, struct strings *environment)
{
    if (runs_apptainer(argv))
        pass_into_container(environment);
    return pass_through_env(argv, environment);
}
