// Libraries that are loaded only when they are needed.
//
//   #define ZLIB_FUNCTIONS(F) F(inflate) F(deflate)
//   LIBRARY_FUNCTIONS(zlib, ZLIB_FUNCTIONS);
//   TRY(LIBRARY_LOAD(zlib, "libz.so.1"));
//   zlib.inflate(...);
#pragma once

#include "base/status.h"

#define LIBRARY_POINTER(function) __typeof__(function) *(function);
#define LIBRARY_NAME(function) #function,
#define LIBRARY_FUNCTIONS(table, FUNCTIONS)                                                                  \
    static struct {                                                                                          \
        FUNCTIONS(LIBRARY_POINTER)                                                                           \
    }(table);                                                                                                \
    static const char *const table##_names[] = {FUNCTIONS(LIBRARY_NAME) NULL}

#define LIBRARY_LOAD(table, soname) library_load(soname, table##_names, &(table))

// Fills one pointer of `table` for each name. The library stays loaded.
status library_load(const char *soname, const char *const *names, void *table);
