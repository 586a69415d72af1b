// The words of --map-by, --rank-by and --bind-to, in any letter case. `where` names the option or setting.
#pragma once

#include "mpirun/plan/plan.h"

// "rankfile:file=PATH" also sets `rankfile`.
status placement_parse_mapping(struct placement *placement, const char *text, char **rankfile,
                               const char *where);
status placement_parse_ranking(struct placement *placement, const char *text, const char *where);
status placement_parse_binding(struct placement *placement, const char *text, const char *where);
status placement_parse_cpu_list(struct placement *placement, const char *text, const char *where);

// The value of Intel MPI's -cpu-bind.
status placement_parse_pinning(struct placement *placement, const char *text, const char *where);

// The setting default_slots: a number, or a level such as "packages".
status placement_parse_slots(const char *text, int *slots, int32_t *level, const char *where);

// Fills in the default mapping and ranking, which depend on the rest.
void placement_complete(struct placement *placement);

const char *level_name(enum level level);
