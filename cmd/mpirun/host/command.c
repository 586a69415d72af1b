#include "mpirun/host/command.h"

#include "base/install.h"
#include "base/settings.h"
#include "mpirun/words.h"

#include <string.h>
#include <unistd.h>

#define DOCKERS "docker nerdctl podman-remote"

static const char JOB_VARIABLES[] =
    "DUNLIN_* LD_AUDIT=* GLIBC_TUNABLES=* PMI_* PMIX_* MPI_LOCAL* MPIR_CVAR_PMI_VERSION=* "
    "OMPI_MCA_orte_local_daemon_uri=* OMPI_MCA_orte_bound_at_launch=* OMPI_MCA_mpi_oversubscribe=*";

static struct strings pass_through_env(char *const *word, const struct strings *environment)
{
    struct strings words = {0};
    bool is_env = strcmp(basename(*word), "env") == 0, clears = false;
    words_add(&words, "%s", *word++);
    for (; is_env && *word && **word == '-' && !text_is_among(*word, "-S* --split-string*"); word++) {
        clears |= text_is_among(*word, "- -i --ignore-environment");
        words_add(&words, "%s", *word);
        if (text_is_among(*word, "-u --unset -C --chdir") && word[1])
            words_add(&words, "%s", *++word);
    }
    // Other users can read a command line, and the setting environment holds the user's own variables.
    for (char **entry = environment->items; clears && *entry; entry++)
        if (text_is_among(*entry, JOB_VARIABLES) && !text_after(*entry, "DUNLIN_ENVIRONMENT="))
            words_add(&words, "%s", *entry);
    // No option can follow a variable, so a second env takes -S.
    if (is_env && *word && **word == '-')
        words_add(&words, "%s", words.items[0]);
    words_add_all(&words, word);
    return words;
}

// Finds "run" or "exec" after one of these programs, which may itself follow a wrapper such as sudo.
static char *const *find_container_verb(char *const *argv, const char *programs)
{
    bool is_named = false;
    for (char *const *word = argv; *word; word++) {
        if (is_named && text_is_among(*word, "exec run"))
            return word;
        is_named |= text_is_among(basename(*word), programs);
    }
    return NULL;
}

// Only a command that starts with the client or a known wrapper counts, since another program may have
// "docker run" among its arguments.
static char *const *find_docker_verb(char *const *argv, const char *programs)
{
    static const char wrappers[] = "sudo env nice time timeout stdbuf taskset numactl sh bash";
    bool is_command = text_is_among(basename(*argv), programs) || text_is_among(basename(*argv), wrappers);
    return is_command ? find_container_verb(argv, programs) : NULL;
}

// The container sees Dunlin anyway if that is in the home directory, but seldom has the libraries that it
// needs. So the loader hook goes in only if the user has bound Dunlin's folder.
static bool binds_dunlin(char *const *argv, const struct strings *environment)
{
    for (char *const *word = argv + 1; *word; word++)
        if (strstr(*word, install_prefix()))
            return true;
    for (char **entry = environment->items; *entry; entry++)
        if (text_is_among(*entry, "APPTAINER_BIND* SINGULARITY_BIND*") && strstr(*entry, install_prefix()))
            return true;
    return false;
}

// Apptainer and Singularity set NAME in the container from APPTAINERENV_NAME or SINGULARITYENV_NAME, even
// with --cleanenv.
static void pass_into_container(struct strings *environment)
{
    for (int i = 0; i < environment->count; i++) {
        if (text_is_among(environment->items[i], JOB_VARIABLES)) {
            environment_put(environment, "APPTAINERENV_%s", environment->items[i]);
            environment_put(environment, "SINGULARITYENV_%s", environment->items[i]);
        }
    }
}

// Given --env=NAME, Docker and Podman take the value from their own environment.
static struct strings pass_into_docker(char *const *argv, char *const *verb,
                                       const struct strings *environment)
{
    struct strings words = {0};
    for (char *const *word = argv; word <= verb; word++)
        words_add(&words, "%s", *word);
    for (char **entry = environment->items; *entry; entry++)
        if (text_is_among(*entry, JOB_VARIABLES) &&
            (!text_after(*entry, "LD_AUDIT=") || binds_dunlin(argv, environment)))
            words_add(&words, "--env=%.*s", (int)strcspn(*entry, "="), *entry);
    words_add_all(&words, verb + 1);
    return words;
}

struct strings command_keeping_variables(char *const *argv, struct strings *environment)
{
    char *const *verb = find_docker_verb(argv, DOCKERS " podman");
    if (verb && !settings.run_alone)
        return pass_into_docker(argv, verb, environment);
    if (find_container_verb(argv, "apptainer singularity") || text_is_among(*argv, "*.sif")) {
        if (!binds_dunlin(argv, environment))
            environment_put(environment, "LD_AUDIT=");
        pass_into_container(environment);
    }
    return pass_through_env(argv, environment);
}

// The patterns match an option and its value, joined by "=". The search stops where the options end.
static bool has_option(char *const *verb, const char *patterns)
{
    for (char *const *words = verb + 1; *words && (**words == '-' || *words[-1] == '-'); words++) {
        SCOPED char *pair = format_string("%s=%s", words[0], words[1] ? words[1] : "");
        if (text_is_among(*words, patterns) || text_is_among(pair, patterns))
            return true;
    }
    return false;
}

const char *command_missing_docker_options(char *const *argv)
{
    char *const *verb = find_docker_verb(argv, DOCKERS);
    // A detached container is a service, or waits for a later "exec".
    if (!verb || has_option(verb, "--detach -d -d[it] -[it]d -d[it][it] -[it]d[it] -[it][it]d"))
        return NULL;
    if (strcmp(*verb, "run") == 0 && !has_option(verb, "--net=host --network=host"))
        return "--network=host";
    if (geteuid() != 0 && !has_option(verb, "-u=* -u[0-9]* --user=*"))
        return "--user=$(id -u)";
    if (!has_option(verb, "-ePMI* -e=PMI* --env=PMI* -e=DUNLIN_JOB* --env=DUNLIN_JOB* --env-file=*"))
        return "--env for each PMI*, OMPI_* and DUNLIN_* variable";
    return NULL;
}
