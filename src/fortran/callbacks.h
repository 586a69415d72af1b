// The `invoke` members of base/callback.h, for procedures written in Fortran.
#pragma once

#include "abi/callbacks.h"

// The `int` forms are those of MPI_Keyval_create, whose values and state are default integers.
DECLARE_INVOKE(copy, invoke_fortran_copy);
DECLARE_INVOKE(copy, invoke_fortran_int_copy);
DECLARE_INVOKE(delete, invoke_fortran_delete);
DECLARE_INVOKE(reduce, invoke_fortran_reduce);
DECLARE_INVOKE(query, invoke_fortran_query);
DECLARE_INVOKE(free, invoke_fortran_free);
DECLARE_INVOKE(cancel, invoke_fortran_cancel);
DECLARE_INVOKE(conversion, invoke_fortran_conversion);
DECLARE_INVOKE(extent, invoke_fortran_extent);
DECLARE_INVOKE(error, invoke_fortran_comm_error);
DECLARE_INVOKE(error, invoke_fortran_win_error);
DECLARE_INVOKE(error, invoke_fortran_file_error);
DECLARE_INVOKE(error, invoke_fortran_session_error);

// Integers are passed by address on little-endian machines, so a 64-bit one serves as a default one too.
#define invoke_fortran_int_delete invoke_fortran_delete
#define invoke_fortran_reduce_large invoke_fortran_reduce
#define invoke_fortran_conversion_large invoke_fortran_conversion

// NULL for MPI_CONVERSION_FN_NULL.
user_function conversion_from_fortran(user_function function);
