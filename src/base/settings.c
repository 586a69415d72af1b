#include "base/settings.h"

#include "base/install.h"
#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct settings settings;

struct setting setting_table[] = {
#define SETTING(name, type, default_text, range, aliases, help)                                              \
    {#name, SETTING_##type, default_text, range, aliases, help, &settings.name, NULL, NULL},
#include "settings.def"
#undef SETTING
};
const int setting_count = LENGTH(setting_table);

static const char openmpi_parameters[] =
#include "openmpi-parameters.def"
    ;

// What follows DUNLIN_ in the variables that are not settings.
static const char other_variables[] = "JOB_* TEST_* PREFIX ROOT HOME DIR VERSION CC CXX FC";
#define RESOLVED_VARIABLE "DUNLIN_JOB_SETTINGS"

static bool loaded, quiet;

static status assign(struct setting *setting, const char *name, const char *text, const char *source)
{
    SCOPED char *untrimmed = duplicate_string(text);
    char *kept = duplicate_string(text_trim(untrimmed));
    const char *problem = setting_parse(setting, kept);
    if (problem) {
        free(kept);
        return fail(MPI_ERR_ARG, "%s: \"%.200s\" is no value for %s: %s%s%s%s", source ? source : "default",
                    text, name, problem, *setting->range ? " (" : "", setting->range,
                    *setting->range ? ")" : "");
    }
    free((char *)setting->text);
    free((char *)setting->source);
    setting->text = kept;
    setting->source = source ? duplicate_string(source) : NULL;
    return OK;
}

struct setting *setting_find(const char *name)
{
    for (struct setting *setting = setting_table; setting < setting_table + setting_count; setting++)
        if (strcasecmp(name, setting->name) == 0 || text_is_among(name, setting->aliases))
            return setting;
    return NULL;
}

static void warn_of_unknown(const char *name, const char *source)
{
    static struct strings warned;
    if (quiet || text_is_among(name, openmpi_parameters) ||
        name_list_includes(&(struct name_list){warned.items, warned.count, false}, name))
        return;
    strings_add(&warned, duplicate_string(name));
    struct nearest nearest = {.name = name};
    for (int i = 0; i < setting_count; i++) {
        nearest_consider(&nearest, setting_table[i].name);
        nearest_consider(&nearest, setting_table[i].aliases);
    }
    nearest_consider(&nearest, openmpi_parameters);
    fprintf(stderr, "dunlin: warning: %s: there is no setting \"%.200s\"; the nearest is %s\n", source, name,
            nearest.best);
}

status settings_set(const char *name, const char *text, const char *source)
{
    struct setting *setting = setting_find(name);
    if (!setting) {
        warn_of_unknown(name, source);
        return OK;
    }
    // Open MPI has a level for each framework. Any of them turns this on, and a quiet one leaves it be.
    if (setting->value == &settings.explain && strcasecmp(name, setting->name) != 0) {
        if (text_is_among(text, "0 -1 none error"))
            return OK;
        if (text_is_among(text, "component warn info trace debug max"))
            text = "1";
    }
    return assign(setting, name, text, source);
}

static const char *const variable_prefixes[] = {"PRTE_MCA_", "OMPI_MCA_", "DUNLIN_"}; // weakest first

static status set_variable(const char *entry, const char *prefix)
{
    if (!text_after(entry, prefix))
        return OK;
    SCOPED char *variable = duplicate_string(entry);
    char *text = variable;
    const char *name = strsep(&text, "=") + strlen(prefix);
    if (!text || (strcmp(prefix, "DUNLIN_") == 0 && text_is_among(name, other_variables)))
        return OK;
    // "export NAME=" is how scripts often unset a variable.
    const struct setting *setting = *text ? NULL : setting_find(name);
    return settings_set(name, setting ? setting->default_text : text, variable);
}

status settings_set_variable(const char *entry)
{
    for (size_t i = 0; i < LENGTH(variable_prefixes); i++)
        TRY(set_variable(entry, variable_prefixes[i]));
    return OK;
}

static char *unquote(char *text)
{
    size_t length = strlen(text);
    if (length < 2 || !strchr("\"'", *text) || text[length - 1] != *text)
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

status settings_read_line(void *context UNUSED, char *line, const char *where)
{
    char *text = line, *name = NULL;
    if (text_after(line, "--mca") || text_after(line, "-mca")) {
        text = text_trim(line + strcspn(line, " \t"));
        name = strsep(&text, " \t");
    } else {
        name = text_trim(strsep(&text, "="));
    }
    if (!text || !*name || strpbrk(name, " \t"))
        return fail(MPI_ERR_ARG, "%s: expected NAME = VALUE", where);
    return settings_set(name, unquote(text_trim(text)), where);
}

static status read_file_if_there(const char *folder, const char *name)
{
    SCOPED char *path = format_string("%s/%s", folder, name);
    return access(path, F_OK) == 0 ? text_read_lines(path, settings_read_line, NULL) : OK;
}

static status load(bool with_files)
{
    for (int i = 0; i < setting_count; i++)
        TRY(assign(&setting_table[i], setting_table[i].name, setting_table[i].default_text, NULL));
    const char *home = getenv("HOME");
    if (with_files)
        TRY(read_file_if_there(install_prefix(), "etc/openmpi-mca-params.conf"));
    if (with_files && home)
        TRY(read_file_if_there(home, ".openmpi/mca-params.conf"));
    for (size_t i = 0; i < LENGTH(variable_prefixes); i++)
        for (char **entry = environ; entry && *entry; entry++)
            TRY(set_variable(*entry, variable_prefixes[i]));
    loaded = true;
    return OK;
}

// Under another launcher every rank reads the same settings, and one warning is enough.
static bool is_later_rank(void)
{
    static const char *const variables[] = {"PMIX_RANK", "PMI_RANK", "SLURM_PROCID"};
    for (size_t i = 0; i < LENGTH(variables); i++) {
        const char *rank = getenv(variables[i]);
        if (rank)
            return strcmp(rank, "0") != 0;
    }
    return false;
}

status settings_load(void)
{
    if (loaded)
        return OK;
    bool resolved = getenv(RESOLVED_VARIABLE) != NULL;
    quiet = resolved || is_later_rank();
    return load(!resolved);
}

status settings_load_afresh(void)
{
    return load(true);
}

struct strings settings_export(void)
{
    struct strings entries = {0};
    strings_add(&entries, duplicate_string(RESOLVED_VARIABLE "=resolved"));
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count; setting++) {
        if (!setting->source)
            continue;
        char *entry = format_string("DUNLIN_%s=%s", setting->name, setting->text);
        for (char *at = entry; *at != '='; at++)
            *at = (char)toupper((unsigned char)*at);
        strings_add(&entries, entry);
    }
    return entries;
}
