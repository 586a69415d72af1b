// What the loader hook expects in the environment.
#pragma once

#define LOADER_FILE "/libdunlin_loader.so"

// With any LD_AUDIT, glibc sizes static thread-local storage before it loads the program's libraries, so
// those that need much of it, such as jemalloc, fail to load. Every thread's stack pays for this reserve.
#define LOADER_TLS_TUNABLE "glibc.rtld.optional_static_tls="
#define LOADER_TLS_USUAL "0x002000"
#define LOADER_TLS_SANITIZER "0x100000"
