#include "base/settings.h"

#include "base/install.h"
#include "base/memory.h"
#include "base/parameters.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct settings settings;

struct setting setting_table[] = {
#define SETTING(name, type, default_text, range, aliases, help)                                              \
    {#name, SETTING_##type, default_text, range, aliases, help, &settings.name, NULL, NULL, false},
#include "settings.def"
#undef SETTING
};
const int setting_count = LENGTH(setting_table);

// Patterns for the DUNLIN_* variables that are not settings, without the prefix.
static const char other_variables[] = "JOB_* TEST_* PREFIX ROOT HOME DIR VERSION USE ABI CC CXX FC";
#define RESOLVED_VARIABLE "DUNLIN_JOB_SETTINGS"
#define FIXED_PREFIX "DUNLIN_JOB_FIXED_"

// Values as they were written, weakest first.
struct assignments {
    struct assignment {
        char *name, *text, *source;
    } * items;
    int count;
};

static struct {
    bool loaded, is_resolved, quiet, hides_overrides;
    struct assignments *collecting; // where settings_set appends, or NULL if it applies values at once
    struct assignments deferred;    // from the command line
    char *refusal;                  // the message about the first refused parameter
} state;

// ---- One value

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

static struct setting *find_by_own_name(const char *name)
{
    for (struct setting *setting = setting_table; setting < setting_table + setting_count; setting++)
        if (strcasecmp(name, setting->name) == 0)
            return setting;
    return NULL;
}

struct setting *setting_find(const char *name)
{
    struct setting *found = find_by_own_name(name);
    for (int i = 0; i < setting_count && !found; i++)
        if (text_is_among(name, setting_table[i].aliases))
            found = &setting_table[i];
    return found;
}

void setting_warn_of_override(const struct setting *setting, const char *loser)
{
    if (!state.quiet && !state.hides_overrides)
        fprintf(stderr, "dunlin: warning: %s has no effect: the site has set %s to \"%s\" in %s\n", loser,
                setting->name, setting->text, setting->source);
}

static void warn_of_unknown(const char *name, const char *source)
{
    static struct strings warned;
    if (state.quiet || parameter_is_known(name) ||
        name_list_includes(&(struct name_list){warned.items, warned.count, false}, name))
        return;
    strings_add(&warned, duplicate_string(name));
    struct nearest nearest = {.name = name};
    for (int i = 0; i < setting_count; i++) {
        nearest_consider(&nearest, setting_table[i].name);
        nearest_consider(&nearest, setting_table[i].aliases);
    }
    parameter_suggest(&nearest);
    fprintf(stderr, "dunlin: warning: %s: there is no setting \"%.200s\"; the nearest is %s\n", source, name,
            nearest.best);
}

static status assign_unless_fixed(struct setting *setting, const struct assignment *given, const char *text,
                                  bool fixes)
{
    if (setting->is_fixed && !fixes) {
        if (strcmp(text, setting->text) != 0)
            setting_warn_of_override(setting, given->source);
        return OK;
    }
    setting->is_fixed = fixes;
    return assign(setting, given->name, text, given->source);
}

static status assign_ports(const struct assignment *given, bool fixes)
{
    SCOPED_STRINGS ends = text_split(given->text, ":-");
    int first = 0, last = 0;
    if (ends.count != 2 || !text_to_int(ends.items[0], 1, UINT16_MAX, &first) ||
        !text_to_int(ends.items[1], first, UINT16_MAX, &last))
        return fail(MPI_ERR_ARG, "%s: \"%.200s\" is not a range of ports such as 50000:50099", given->source,
                    given->text);
    SCOPED char *count = format_string("%d", last - first + 1);
    TRY(assign_unless_fixed(find_by_own_name("tcp_port_min"), given, ends.items[0], fixes));
    return assign_unless_fixed(find_by_own_name("tcp_port_range"), given, count, fixes);
}

static status apply(const struct assignment *given, bool fixes)
{
    const char *name = given->name;
    const struct parameter *row = find_by_own_name(name) ? NULL : parameter_find(name, given->text);
    if (!row) {
        struct setting *setting = setting_find(name);
        if (!setting)
            warn_of_unknown(name, given->source);
        return setting ? assign_unless_fixed(setting, given, given->text, fixes) : OK;
    }
    if (row->action == PARAMETER_PORTS)
        return assign_ports(given, fixes);
    if (row->action == PARAMETER_MEANS) {
        SCOPED char *text = parameter_expand(row->text, given->text);
        return assign_unless_fixed(find_by_own_name(row->setting), given, text, fixes);
    }
    if (row->action == PARAMETER_WARNED && !state.quiet)
        fprintf(stderr, "dunlin: warning: %s: %s has no effect; %s\n", given->source, name, row->text);
    if (row->action == PARAMETER_REFUSED && !state.refusal)
        state.refusal = format_string("%s: Dunlin cannot honour %s=%.200s; %s", given->source, name,
                                      given->text, row->text);
    return OK;
}

static void append(struct assignments *list, const char *name, const char *text, const char *source)
{
    list->items = room_for_one_more(list->items, list->count, sizeof *list->items);
    list->items[list->count++] =
        (struct assignment){duplicate_string(name), duplicate_string(text), duplicate_string(source)};
}

status settings_set(const char *name, const char *text, const char *source)
{
    if (!state.collecting)
        return apply(&(struct assignment){(char *)name, (char *)text, (char *)source}, false);
    append(state.collecting, name, text, source);
    return OK;
}

status settings_check_refusals(void)
{
    return state.refusal ? fail(MPI_ERR_ARG, "%s", state.refusal) : OK;
}

// ---- Variables and files

// Weakest first. The empty prefix is for Hydra's variables, which go by their whole names.
static const char *const variable_prefixes[] = {"", "PRTE_MCA_", "OMPI_MCA_", "DUNLIN_"};

static status set_variable(const char *entry, const char *prefix)
{
    if (*prefix ? !text_after(entry, prefix) : !parameter_is_hydras(entry))
        return OK;
    SCOPED char *variable = duplicate_string(entry);
    char *text = variable;
    const char *name = strsep(&text, "=") + strlen(prefix);
    if (!text || (strcmp(prefix, "DUNLIN_") == 0 && text_is_among(name, other_variables)))
        return OK;
    // Only mpirun has a use for orte_* parameters, and it sets several for every rank.
    if (state.is_resolved && text_after(name, "orte_"))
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

static status read_variables(const char *prefix)
{
    for (char **entry = environ; entry && *entry; entry++)
        TRY(set_variable(*entry, prefix));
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
    SCOPED char *path = folder ? format_string("%s/%s", folder, name) : NULL;
    return path && access(path, F_OK) == 0 ? text_read_lines(path, settings_read_line, NULL) : OK;
}

// As in Open MPI, the first file wins, and one that is missing is skipped.
static status read_named_files(const struct assignment *given)
{
    SCOPED_STRINGS paths = text_split(given->text, ",:");
    bool found = !parameter_is_on(given->text);
    for (int i = paths.count - 1; i >= 0; i--) {
        if (access(paths.items[i], F_OK) == 0) {
            TRY(text_read_lines(paths.items[i], settings_read_line, NULL));
            found = true;
        }
    }
    if (!found && !state.quiet)
        fprintf(stderr, "dunlin: warning: %s: there is no file %s\n", given->source, given->text);
    return OK;
}

static status read_default_files(void)
{
    TRY(read_file_if_there(install_prefix(), "etc/prte-mca-params.conf"));
    TRY(read_file_if_there(install_prefix(), "etc/openmpi-mca-params.conf"));
    TRY(read_file_if_there(getenv("HOME"), ".prte/mca-params.conf"));
    return read_file_if_there(getenv("HOME"), ".openmpi/mca-params.conf");
}

// ---- Loading

// In the order of their strength.
enum origin { FROM_FILES, FROM_VARIABLES, FROM_COMMAND_LINE, FROM_OVERRIDE, ORIGINS };

static const struct assignment *strongest(const struct assignments lists[ORIGINS], const char *name)
{
    for (int origin = ORIGINS - 1; origin >= 0; origin--)
        for (int i = lists[origin].count - 1; i >= 0; i--)
            if (strcasecmp(lists[origin].items[i].name, name) == 0)
                return &lists[origin].items[i];
    return NULL;
}

static status collect(struct assignments lists[ORIGINS], bool with_files)
{
    state.collecting = &lists[FROM_VARIABLES];
    for (size_t i = 0; i < LENGTH(variable_prefixes); i++)
        TRY(read_variables(variable_prefixes[i]));
    state.collecting = &lists[FROM_OVERRIDE];
    if (!with_files)
        return read_variables(FIXED_PREFIX);
    TRY(read_file_if_there(install_prefix(), "etc/openmpi-mca-params-override.conf"));
    const struct assignment *files = strongest(lists, "mca_base_param_files");
    if (!files)
        files = strongest(lists, "mca_param_files");
    state.collecting = &lists[FROM_FILES];
    return files && *files->text ? read_named_files(files) : read_default_files();
}

// Only the strongest value of another MPI's parameter is applied, so that a 0 can cancel a weaker 1.
static status apply_all(const struct assignments lists[ORIGINS], enum origin origin)
{
    for (int i = 0; i < lists[origin].count; i++) {
        const struct assignment *given = &lists[origin].items[i];
        if (strongest(lists, given->name) == given || find_by_own_name(given->name))
            TRY(apply(given, origin == FROM_OVERRIDE));
    }
    return OK;
}

static status resolve(struct assignments lists[ORIGINS], bool with_files)
{
    for (int i = 0; i < setting_count; i++)
        TRY(assign(&setting_table[i], setting_table[i].name, setting_table[i].default_text, NULL));
    TRY(collect(lists, with_files));
    const struct assignment *hides = strongest(lists, "mca_base_suppress_override_warning");
    state.hides_overrides = hides && parameter_is_on(hides->text);
    TRY(apply_all(lists, FROM_OVERRIDE)); // first, so that each value that loses to it gets a warning
    for (enum origin origin = FROM_FILES; origin < FROM_OVERRIDE; origin++)
        TRY(apply_all(lists, origin));
    state.loaded = true;
    return OK;
}

static status load(bool with_files)
{
    struct assignments lists[ORIGINS] = {[FROM_COMMAND_LINE] = state.deferred};
    state.deferred = (struct assignments){0};
    status result = resolve(lists, with_files);
    state.collecting = NULL;
    for (struct assignments *list = lists; list < lists + ORIGINS; list++) {
        for (int i = 0; i < list->count; i++) {
            free(list->items[i].name);
            free(list->items[i].text);
            free(list->items[i].source);
        }
        free(list->items);
    }
    return result;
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
    if (state.loaded)
        return OK;
    state.is_resolved = getenv(RESOLVED_VARIABLE) != NULL;
    state.quiet = state.is_resolved || is_later_rank();
    return load(!state.is_resolved);
}

void settings_defer(void)
{
    state.collecting = &state.deferred;
}

status settings_load_for_command(bool quietly)
{
    state.quiet = quietly;
    return load(true);
}

struct strings settings_export(void)
{
    struct strings entries = {0};
    strings_add(&entries, duplicate_string(RESOLVED_VARIABLE "=resolved"));
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count; setting++) {
        if (!setting->source)
            continue;
        char *entry = format_string("%s%s=%s", setting->is_fixed ? FIXED_PREFIX : "DUNLIN_", setting->name,
                                    setting->text);
        for (char *at = entry; *at != '='; at++)
            *at = (char)toupper((unsigned char)*at);
        strings_add(&entries, entry);
    }
    return entries;
}
