// A row of the table of options, as the reader of the command line sees it.
#pragma once

#include "mpirun/plan/options.h"

// One option as it was typed.
struct option_use {
    const struct option *option;
    const char *name;
    char **values;
    struct command_line *line;
    struct launch_plan *plan;
    struct plan_app *app;
};

struct option {
    const char *names;
    int value_count;
    status (*apply)(const struct option_use *use); // NULL: it asks for what happens anyway
    const char *text;                              // a setting's name, or a word of --map-by or --bind-to
    size_t field;                                  // in struct launch_plan
};

// Open MPI 5's words for --output, --display and --runtime-options. Defaults yield to what is already set.
status keywords_apply(struct launch_options *options, const char *text, const char *where, bool are_defaults);

// NULL if no option has that name.
const struct option *option_find(const char *name, size_t length);

// Returns an error that suggests the nearest option.
status option_unknown(const char *typed, const char *name);

// Whether the option's first value makes a second needless, as in "-env NAME=VALUE".
bool option_is_complete(const struct option *option, const char *first_value);
