#pragma once

#include <stdint.h>

// The folder that holds this copy of Dunlin's bin/, lib/ and etc/, wherever it has been moved.
const char *install_prefix(void);

// The shared library that holds this code. Empty if the executable does.
const char *install_library(void);

// Python loads MPI with RTLD_LOCAL. Each Fortran library that it loads later would then keep its own copy of
// the common block that holds MPI_IN_PLACE, which we would take for a buffer. Open MPI is global once
// started.
void install_make_symbols_global(void);

// The path of the loaded file that holds an address, and what was added to the file's own addresses. It is
// empty for the executable, and NULL if no file does.
const char *loaded_file_at(uintptr_t address, uintptr_t *bias);
