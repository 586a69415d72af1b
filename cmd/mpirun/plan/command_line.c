// Cuts mpirun's command line into options and programs. What each option does is in options.c.
#include "base/memory.h"
#include "mpirun/plan/option.h"
#include "mpirun/words.h"

#include <string.h>

// The first value may be attached, as in "--np=4" and "-n4". Moves `arguments` past the option.
static status parse_option(struct command_line *line, char ***arguments)
{
    char *typed = *(*arguments)++, *name = typed + 1 + (typed[1] == '-');
    size_t length = strcspn(name, "=0123456789");
    const struct option *option = option_find(name, length);
    if (!option || (name[length] && option->value_count == 0))
        return option_unknown(typed, name);

    SCOPED char *bare = format_string("%.*s", (int)(name + length - typed), typed);
    char *values[2] = {name[length] ? name + length + (name[length] == '=') : NULL, NULL};
    for (int i = values[0] != NULL; i < option->value_count; i++) {
        if (i == 1 && option_is_complete(option, values[0]))
            break;
        if (!**arguments)
            return fail(MPI_ERR_ARG, "%s needs %s", bare,
                        option->value_count == 1 ? "a value" : "a name and a value");
        values[i] = *(*arguments)++;
    }
    struct plan *plan = line->plan;
    struct use use = {option, bare, values, line, plan, &plan->apps[plan->app_count - 1]};
    return option->apply ? option->apply(&use) : OK;
}

static status add_program_line(void *context, char *text, const char *where)
{
    struct strings *arguments = context;
    if (arguments->count && strcmp(arguments->items[arguments->count - 1], ":") != 0)
        strings_add(arguments, ":");
    if (!words_add_expanded(arguments, text))
        return fail(MPI_ERR_ARG, "%s: a quote is not closed, or one of |&;<>(){} is not quoted", where);
    return OK;
}

// --app FILE: the file's lines, one for each program, are the rest of the command line.
static status read_programs(struct command_line *line, char ***arguments)
{
    const char *option = (*arguments)[0], *path = (*arguments)[1];
    if (!path || (*arguments)[2] || line->program_file.items)
        return fail(MPI_ERR_ARG, "%s and its file must end the command line, once", option);
    TRY(text_read_lines(path, add_program_line, &line->program_file));
    *arguments = line->program_file.items ? line->program_file.items : *arguments + 2;
    return OK;
}

static bool is_separator(const char *argument)
{
    return !argument || strcmp(argument, ":") == 0;
}

static status parse_app(struct command_line *line, char ***arguments)
{
    struct plan *plan = line->plan;
    plan->apps = room_for_one_more(plan->apps, plan->app_count, sizeof *plan->apps);
    struct plan_app *app = &plan->apps[plan->app_count++];
    *app = (struct plan_app){.request = allocate_zeroed(1, sizeof *app->request)};
    line->app_variables = (struct strings){0};

    while (**arguments && ***arguments == '-' && strcmp(**arguments, "--") != 0)
        TRY(text_is_among(**arguments, "-app --app -configfile --configfile")
                ? read_programs(line, arguments)
                : parse_option(line, arguments));
    *arguments += **arguments && strcmp(**arguments, "--") == 0;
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
