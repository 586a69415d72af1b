// What makes a program load Dunlin, whichever MPI it was built for.
#pragma once

// The folder that holds the running command's bin/ and lib/.
const char *install_prefix(void);

// Returns "LD_AUDIT=..." for a process whose LD_AUDIT would have been `inherited`, which may be NULL.
char *loading_variable(const char *inherited);
