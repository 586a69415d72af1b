// For an event that is too rare to deserve a look in every round of progress, such as a rank's death.
#pragma once

#include "base/compiler.h"

// If set, it runs with the main worker held: whenever a wait has been idle for some rounds, before a sleep,
// and every few milliseconds while the program polls. It may add a source.
INTERNAL void (*engine_lookout)(void);
