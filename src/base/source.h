// Maps addresses to functions and source lines, from the files on this host. Not thread-safe.
#pragma once

#include "base/compiler.h"

#include <stdio.h>

enum { FRAMES_MAX = 32, SCRIPT_LINE_BYTES = 96 };

// A stack, innermost first, in a form that outlives its process.
struct backtrace {
    uint32_t count;
    struct frame {
        uint64_t address; // within the instruction, relative to the file's load offset
        uint32_t file;    // offset of its path in `files`; 0, the empty path, for code of no file
        bool in_library;
    } frames[FRAMES_MAX];
    char files[1024];
    char script_line[SCRIPT_LINE_BYTES]; // such as "solve.py:12", or empty
};

// Where a program made its MPI call, such as "halo.c:41". A call from a library is followed outwards to the
// program's own code. Up to `callers` further lines are added. The caller frees the text.
char *source_of_call(const struct backtrace *trace, int callers);

// The function of a frame, or an empty string.
const char *source_function(const struct backtrace *trace, uint32_t frame);

// A frame's source line, or else its function or offset with its file. The caller frees the text.
char *source_of_frame(const struct backtrace *trace, uint32_t frame);

// How many frames there are, without those that start the program or the thread.
uint32_t source_frame_count(const struct backtrace *trace);

// One indented line for each frame.
void source_print_backtrace(const struct backtrace *trace, FILE *out);

// A function or a variable in a file's symbol table.
struct symbol {
    uint64_t start, bytes;
    unsigned char binding; // such as STB_GLOBAL
    const char *name;
};

// NULL if none covers the address.
const struct symbol *source_symbol_at(const char *path, uint64_t address);

// For reading more of a file's debug information with libdw. NULL if it cannot be read.
struct Dwfl_Module *source_module(const char *path);
