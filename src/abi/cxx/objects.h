// The C++ bindings of MPI-2, as far as binaries import them. Nearly all of those classes is inline code in
// the other MPIs' headers, so this is C under C++'s mangled names. It includes the ABI's own mpi.h.
#pragma once

#include "abi/export.h"

#include <mpi.h>

#define MANGLED(name) __asm__(name) EXPORT

// Every class has this layout.
struct cxx_object {
    void *const *methods;
    union {
        MPI_Comm Comm;
        MPI_Datatype Datatype;
        MPI_Errhandler Errhandler;
        MPI_File File;
        MPI_Group Group;
        MPI_Info Info;
        MPI_Op Op;
        MPI_Request Request;
        MPI_Win Win;
    };
};

// A program that makes objects of a class contains the class's vtable. This looks it up for the predefined
// objects. Without it, a virtual call on one of those ends the program with a message.
void *const *methods_of(const char *table_name);
