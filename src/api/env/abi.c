// The MPI_Abi_ calls. Fortran's types are those of gfortran's defaults, and are fixed when Dunlin is built.
#include "api/env/abi.h"

#include "api/calls.h"
#include "base/memory.h"
#include "comm/info.h"

#include <string.h>

enum { LARGEST_LOGICAL = 16 };

status api_abi_get_version(int *abi_major, int *abi_minor)
{
    *abi_major = abi_identity.major;
    *abi_minor = abi_identity.minor;
    return OK;
}

status api_abi_get_info(struct info **info)
{
    *info = info_new();
    info_set_number(*info, "mpi_aint_size", sizeof(intptr_t));
    info_set_number(*info, "mpi_count_size", sizeof(int64_t));
    info_set_number(*info, "mpi_offset_size", sizeof(int64_t));
    return OK;
}

status api_abi_get_fortran_info(struct info **info)
{
    static const char *const types[] = {"logical1", "logical2",  "logical4",  "logical8",      "logical16",
                                        "integer1", "integer2",  "integer4",  "integer8",      "integer16",
                                        "real2",    "real4",     "real8",     "real16",        "complex4",
                                        "complex8", "complex16", "complex32", "double_complex"};
    if (!abi_identity.has_optional_types)
        return OK;
    *info = info_new();
    info_set(*info, "mpi_logical_size", "4");
    info_set(*info, "mpi_integer_size", "4");
    info_set(*info, "mpi_real_size", "4");
    info_set(*info, "mpi_double_precision_size", "8");
    for (size_t i = 0; i < LENGTH(types); i++) {
        SCOPED char *key = format_string("mpi_%s_supported", types[i]);
        info_set(*info, key, "true");
    }
    return OK;
}

// The standard lets these values be set only once, and building the library has set them.
static status refuse_setting(void)
{
    return fail(MPI_ERR_ABI, "Fortran's types are already set, to those of gfortran's defaults");
}

status api_abi_set_fortran_info(UNUSED struct info *info)
{
    return refuse_setting();
}

static status check_logical_size(int size)
{
    if (size < 1 || size > LARGEST_LOGICAL || (size & (size - 1)))
        return fail(MPI_ERR_ARG, "no LOGICAL has %d bytes", size);
    return OK;
}

status api_abi_get_fortran_booleans(int logical_size, void *logical_true, void *logical_false, bool *is_set)
{
    TRY(check_logical_size(logical_size));
    memset(logical_false, 0, (size_t)logical_size);
    memset(logical_true, 0, (size_t)logical_size);
    *(char *)logical_true = 1;
    *is_set = true;
    return OK;
}

status api_abi_set_fortran_booleans(int logical_size, UNUSED const void *logical_true,
                                    UNUSED const void *logical_false)
{
    TRY(check_logical_size(logical_size));
    return refuse_setting();
}
