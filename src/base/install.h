#pragma once

#include <stdint.h>

// The folder that holds this copy of Dunlin's bin/, lib/ and etc/, wherever it has been moved.
const char *install_prefix(void);

// The shared library that holds this code. Empty if the executable does.
const char *install_library(void);

// Python loads MPI with RTLD_LOCAL. Each Fortran library that it loads later would then keep its own copy of
// the common block that holds MPI_IN_PLACE, which Dunlin would take for a buffer. Open MPI also makes its
// symbols global when it starts.
void install_make_symbols_global(void);

// The path of the loaded file that holds an address: empty for the executable, and NULL if no file does.
// `bias` gets the file's load offset.
const char *loaded_file_at(uintptr_t address, uintptr_t *bias);
