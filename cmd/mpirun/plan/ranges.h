// Lists with ranges in brackets, as Slurm writes them: "login,rack[1-2]n[01-04,07]".
#pragma once

#include "base/text.h"

#include <stdio.h>

// Adds each name, in the order written. False if the list is malformed, empty or too long.
bool ranges_expand(struct strings *names, const char *list);

// Prints ascending numbers, which may repeat, as "0-3,8". Returns how many fitted into `ranges_max` ranges.
int ranges_print(const int *numbers, int count, int ranges_max, FILE *out);
