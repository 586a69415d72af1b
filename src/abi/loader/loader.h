// What the loader hook expects in the environment.
#pragma once

#define LOADER_FILE "/libdunlin_loader.so"

// With any LD_AUDIT, glibc sizes static thread-local storage before it loads the program's libraries, so
// those that need much of it, such as jemalloc, fail to load. Every thread's stack pays for this reserve, so
// the hook enlarges it, within the same six digits, only for a program that needs more.
#define LOADER_TLS_TUNABLE "glibc.rtld.optional_static_tls="
#define LOADER_TLS_USUAL "0x002000"

// Set in a shell that `dunlin use` or the module has taken over. Another MPI's mpirun then runs Dunlin's.
#define LOADER_USE_VARIABLE "DUNLIN_USE"
