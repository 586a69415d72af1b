// Cuts mpirun's command line into options and programs. What each option does is in options.c.
#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/plan/option.h"
#include "mpirun/words.h"

#include <string.h>

// The first value may be attached, as in "--np=4" and "-n4". Moves `arguments` past the option. `where` is
// its line in a file, or NULL.
static status parse_option(struct command_line *line, char ***arguments, const char *where)
{
    char *typed = *(*arguments)++, *name = typed + 1 + (typed[1] == '-');
    size_t length = strcspn(name, "=0123456789");
    const struct option *option = option_find(name, length);
    if (!option || (name[length] && option->value_count == 0))
        return option_unknown(typed, name);

    SCOPED char *bare =
        format_string("%s%s%.*s", where ? where : "", where ? ": " : "", (int)(name + length - typed), typed);
    char *values[2] = {name[length] ? name + length + (name[length] == '=') : NULL, NULL};
    for (int i = values[0] != NULL; i < option->value_count; i++) {
        if (i == 1 && option_is_complete(option, values[0]))
            break;
        if (!**arguments)
            return fail(MPI_ERR_ARG, "%s needs %s", bare,
                        option->value_count == 1 ? "a value" : "a name and a value");
        values[i] = *(*arguments)++;
    }
    struct launch_plan *plan = line->plan;
    struct option_use use = {option, bare, values, line, plan, &plan->apps[plan->app_count - 1]};
    return option->apply ? option->apply(&use) : OK;
}

static status add_words(struct strings *words, const char *text, const char *where)
{
    if (!words_add_expanded(words, text))
        return fail(MPI_ERR_ARG, "%s: a quote is not closed, or one of |&;<>(){} is not quoted", where);
    return OK;
}

// The option that `word` names, if a file of settings may hold it; otherwise NULL.
static const struct option *settings_option(const char *word)
{
    if (*word != '-')
        return NULL;
    const char *name = word + 1 + (word[1] == '-');
    return text_is_among(name, "x *mca") ? option_find(name, strlen(name)) : NULL;
}

// A value may have dashes of its own, as in "--mca plm_rsh_args -q -x -T".
static bool holds_several_options(const char *text)
{
    SCOPED_STRINGS words = {0};
    if (!words_add_expanded(&words, text))
        return false;
    int count = 0;
    for (int i = 0; i < words.count; count++) {
        const struct option *option = settings_option(words.items[i++]);
        if (!option || i + option->value_count > words.count || *words.items[i] == '-')
            return false;
        i += option->value_count;
    }
    return count > 1;
}

// A line is NAME = VALUE, one --mca whose value is the rest of the line as it stands, or some -x and --mca.
static status read_settings_line(void *line, char *text, const char *where)
{
    bool starts_with_mca = text_after(text, "--mca") || text_after(text, "-mca");
    if (*text != '-' || (starts_with_mca && !holds_several_options(text)))
        return settings_read_line(NULL, text, where);
    SCOPED_STRINGS words = {0};
    TRY(add_words(&words, text, where));
    for (char **word = words.items; word && *word;) {
        if (!settings_option(*word))
            return fail(MPI_ERR_ARG, "%s: expected -x or --mca, and not \"%.100s\"", where, *word);
        TRY(parse_option(line, &word, where));
    }
    return OK;
}

static status read_settings_files(struct command_line *line)
{
    SCOPED_STRINGS paths = text_split(line->settings_files ? line->settings_files : "", ",");
    line->settings_files = NULL;
    for (int i = 0; i < paths.count; i++)
        TRY(text_read_lines(paths.items[i], read_settings_line, line));
    return OK;
}

// A line that ends in a backslash goes on in the next.
static status add_program_line(void *words, char *text, const char *where)
{
    char *last = text + strlen(text) - 1;
    bool goes_on = *last == '\\';
    if (goes_on)
        *last = '\0';
    TRY(add_words(words, text, where));
    const struct strings *so_far = words;
    if (!goes_on && so_far->count && strcmp(so_far->items[so_far->count - 1], ":") != 0)
        strings_add(words, ":");
    return OK;
}

static status parse_options(struct command_line *line, char ***arguments)
{
    while (**arguments && ***arguments == '-' && strcmp(**arguments, "--") != 0) {
        TRY(parse_option(line, arguments, NULL));
        TRY(read_settings_files(line));
    }
    const char *path = line->program_file;
    if (!path)
        return OK;

    // The file's lines, one for each program, are the rest of the command line.
    if (**arguments)
        return fail(MPI_ERR_ARG, "the programs are in %s, so %.100s cannot follow", path, **arguments);
    TRY(text_read_lines(path, add_program_line, &line->program_words));
    line->program_file = NULL;
    if (line->program_words.items)
        *arguments = line->program_words.items;
    return parse_options(line, arguments);
}

static bool is_separator(const char *argument)
{
    return !argument || strcmp(argument, ":") == 0;
}

static status parse_app(struct command_line *line, char ***arguments)
{
    struct launch_plan *plan = line->plan;
    plan->apps = room_for_one_more(plan->apps, plan->app_count, sizeof *plan->apps);
    struct plan_app *app = &plan->apps[plan->app_count++];
    *app = (struct plan_app){.request = allocate_zeroed(1, sizeof *app->request)};
    line->app_variables = (struct strings){0};

    TRY(parse_options(line, arguments));
    *arguments += **arguments && strcmp(**arguments, "--") == 0;
    if (is_separator(**arguments) && line->program_words.items)
        return fail(
            MPI_ERR_ARG,
            "a line in the file of programs has options but no program; end it in \\ to join it to the next");
    if (is_separator(**arguments))
        return fail(MPI_ERR_ARG, "no program to run; see mpirun --help");

    struct strings argv = {0};
    while (!is_separator(**arguments))
        strings_add(&argv, *(*arguments)++);
    app->argv = argv.items;
    app->environment = line->app_variables.items;
    return OK;
}

status options_parse(struct command_line *line, char **arguments)
{
    do
        TRY(parse_app(line, &arguments));
    while (*arguments++ && *arguments);
    return OK;
}
