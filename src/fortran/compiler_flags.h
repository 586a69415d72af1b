// Fortran that was compiled with flags which change external names or default kinds either works or ends the
// job.
//
// -fno-underscoring, -fsecond-underscore and -ff2c rename the common blocks, so the program's MPI_IN_PLACE is
// not the library's. The program's blocks are found among its symbols, and arguments that point into them are
// redirected.
//
// -fdefault-real-8 and its kin widen REAL, while MPI_REAL keeps 4 bytes. Some programs count on either
// meaning, so the use of such a datatype is refused, and MPI_REAL8 works. The flags show in the sizes of
// mpif.h's common blocks, and in the command line that the compiler records for mpifort or for -g.
#pragma once

#include <stdbool.h>

// A call's arguments, where the stub saved them.
struct arguments {
    void **in_registers, **on_stack;
};

// A signature has a letter for each argument, but for the lengths of strings.
enum {
    ARGUMENT_DATATYPE = 't',        // of data, and not the subject of a query
    ARGUMENT_MEMBER_TYPES = 'm',    // as many as the first argument says
    ARGUMENT_TYPES_BY_PEER = 'p',   // of the communicator that follows
    ARGUMENT_TYPES_BY_SOURCE = 's', // of that communicator's topology
};

// Once, before the first Fortran call.
void flags_examine_program(void);

// Before the first call of the binding `name`. If this is true, every such call needs flags_adjust_call.
bool flags_affect_call(const char *name, const char *signature);

// Redirects renamed sentinels, and ends the job on a datatype of a widened type. `call` is for the message.
void flags_adjust_call(const char *call, const char *signature, struct arguments arguments);
