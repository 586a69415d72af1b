// Lists with ranges in brackets, as Slurm writes them: "login,rack[1-2]n[01-04,07]".
#pragma once

#include "base/text.h"

// Adds each name, in the order written. False if the list is malformed, empty or too long.
bool ranges_expand(struct strings *names, const char *list);
