// mpirun as ranks start it, under another launcher or as a singleton: see boot/foreign.h.
//
// Here the daemons find the root, and tell it which ranks have come to them. A host goes by the number of the
// rank that started its daemon, so most numbers stay unused.
#pragma once

// `arguments` follow ADOPT_OPTION.
_Noreturn void adopt_run(int count, char **arguments);
