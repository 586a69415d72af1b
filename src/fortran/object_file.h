// Reads the files of the program and of its Fortran libraries, for what the dynamic linker does not load or
// tell.
#pragma once

#include <link.h>
#include <stdbool.h>

struct object_file {
    const char *name;
    uintptr_t load_address;
    const char *bytes;
    size_t size;
};

// Visits the program, and each library that links an MPI library for Fortran. Skips a file that it cannot
// read.
void each_fortran_file(void (*visit)(const struct object_file *file));

// Whether a section of strings has one that starts with `start` and holds `text`.
bool section_contains(const struct object_file *file, const char *section, const char *start,
                      const char *text);

// Visits the symbols of ".dynsym" or ".symtab", and adds up the results.
typedef int symbol_visitor(const struct object_file *file, const char *name, const Elf64_Sym *symbol);
int each_symbol(const struct object_file *file, const char *table, symbol_visitor *visit);
