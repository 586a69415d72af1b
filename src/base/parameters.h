// What Dunlin does with another MPI's parameter or variable, when that is not simply an alias of a setting.
//
// The rows are in spec/openmpi-parameters.def and spec/hydra-variables.def. Names and values are shell
// patterns that spaces separate, and a leading ^ turns a list of values into its complement. The first row
// that matches both counts. A known name whose value is empty, or matches no row, asks for nothing.
//
//   MEANS(names, values, setting, text)    sets the setting; # in the text stands for the value
//   PORTS(names)                           a range, FIRST:LAST, for tcp_port_min and tcp_port_range
//   REFUSED(names, values, advice)         would change the job, so mpirun does not start it
//   WARNED(names, values, advice)          asks for a report or a preference that Dunlin lacks
//   IGNORED(names), IGNORED_IF(names, values)
#pragma once

#include "base/text.h"

struct parameter {
    enum { PARAMETER_MEANS, PARAMETER_PORTS, PARAMETER_REFUSED, PARAMETER_WARNED, PARAMETER_IGNORED } action;
    const char *names;
    const char *values;  // NULL: any, unless the name is a setting's alias
    const char *setting; // for PARAMETER_MEANS
    const char *text;    // the setting's value, or the advice
};

// Whether an environment variable, given as NAME or NAME=VALUE, is one that hydra-variables.def covers.
bool parameter_is_hydras(const char *variable);

// The row that lists this value for the name, or NULL.
const struct parameter *parameter_find(const char *name, const char *value);

bool parameter_is_known(const char *name);
void parameter_suggest(struct nearest *nearest);

// Whether a value is anything but empty, 0, false, none and the like.
bool parameter_is_on(const char *value);

// `pattern` with `value` in place of its #, if it has one. The caller frees the result.
char *parameter_expand(const char *pattern, const char *value);
