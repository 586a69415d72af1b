// mpirun's command line as it was written, before hosts and defaults are worked out.
#pragma once

#include "base/text.h"
#include "mpirun/plan/hosts.h"

// The Open MPI whose command line and environment Dunlin says that it is compatible with.
#define COMPATIBLE_OPENMPI_VERSION "4.1.4"

struct command_line {
    struct launch_plan *plan;
    char *rankfile;
    char *directory, *search_path; // for the programs that have none of their own
    char *program_file;            // of --app, until it is read
    char *settings_files;          // of --tune, until they are read
    bool mapping_given, ranking_given, binding_given, remote_shell_given;
    bool is_subjob; // a spawned job or the doctor's, which ignores settings for placement and output
    struct strings job_variables; // NAME=VALUE for every program
    struct strings app_variables; // for the program being read
    struct strings program_words; // the words of the --app file
};

// Adds the programs to the plan, and applies the options to it and to the settings.
status options_parse(struct command_line *line, char **arguments);

// Takes NAME=VALUE, or a NAME or PREFIX* to look up in mpirun's environment.
status options_add_variable(struct strings *variables, const char *text, const char *where);
