#include "base/parameters.h"

#include "base/memory.h"

#include <string.h>

#define OFF "0 false f no n off disable disabled none"
#define ON "^" OFF
#define MEANS(names, values, setting, text) {PARAMETER_MEANS, names, values, #setting, text},
#define PORTS(names) {PARAMETER_PORTS, names, "^0:0", NULL, NULL},
#define REFUSED(names, values, advice) {PARAMETER_REFUSED, names, values, NULL, advice},
#define WARNED(names, values, advice) {PARAMETER_WARNED, names, values, NULL, advice},
#define IGNORED_IF(names, values) {PARAMETER_IGNORED, names, values, NULL, NULL},
#define IGNORED(names) IGNORED_IF(names, NULL)

static const struct parameter openmpi_rows[] = {
#include "openmpi-parameters.def"
    {0}};

static const struct parameter hydra_rows[] = {
#include "hydra-variables.def"
    {0}};

bool parameter_is_hydras(const char *variable)
{
    static const char *const prefixes[] = {"HYDRA_",   "I_MPI_",     "MPICH_",
                                           "MPIEXEC_", "MPIR_CVAR_", "OMPI_MPI_THREAD_LEVEL"};
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        if (text_after(variable, prefixes[i]))
            return true;
    return false;
}

static const struct parameter *rows_for(const char *name)
{
    return parameter_is_hydras(name) ? hydra_rows : openmpi_rows;
}

// A comma-separated value matches a ^ list if any of its items is missing from the list.
static bool value_matches(const char *value, const char *patterns)
{
    if (*patterns != '^')
        return *value && text_is_among(value, patterns);
    SCOPED_STRINGS items = text_split(value, ",");
    for (int i = 0; i < items.count; i++)
        if (!text_is_among(items.items[i], patterns + 1))
            return true;
    return false;
}

bool parameter_is_on(const char *value)
{
    return value_matches(value, ON);
}

const struct parameter *parameter_find(const char *name, const char *value)
{
    for (const struct parameter *row = rows_for(name); row->names; row++)
        if (row->values && text_is_among(name, row->names) && value_matches(value, row->values))
            return row;
    return NULL;
}

bool parameter_is_known(const char *name)
{
    for (const struct parameter *row = openmpi_rows; row->names; row++)
        if (text_is_among(name, row->names))
            return true;
    return parameter_is_hydras(name);
}

void parameter_suggest(struct nearest *nearest)
{
    for (const struct parameter *row = openmpi_rows; row->names; row++)
        nearest_consider(nearest, row->names);
}

char *parameter_expand(const char *pattern, const char *value)
{
    int before = (int)strcspn(pattern, "#");
    return pattern[before] ? format_string("%.*s%s%s", before, pattern, value, pattern + before + 1)
                           : duplicate_string(pattern);
}
