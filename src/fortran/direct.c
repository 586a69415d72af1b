// The procedures that need no api function. tools/bindings/fortran_exports.py gives them their Fortran names.
#include "fortran/convert.h"
#include "fortran/section.h"
#include "profile/control.h"

EXPORT double dunlin_fortran_wtime(void)
{
    return api_wtime();
}

EXPORT double dunlin_fortran_wtick(void)
{
    return api_wtick();
}

EXPORT uintptr_t dunlin_fortran_aint_add(const uintptr_t *base, const uintptr_t *displacement)
{
    return *base + *displacement;
}

EXPORT uintptr_t dunlin_fortran_aint_diff(const uintptr_t *first, const uintptr_t *second)
{
    return *first - *second;
}

// MPI_F_sync_reg works by being a call that the compiler cannot see into.
EXPORT void dunlin_fortran_nothing(void)
{
}

EXPORT void dunlin_fortran_pcontrol(const int *level)
{
    profile_control(*level);
}

EXPORT void dunlin_fortran_copy_status(struct abi_status *from, struct abi_status *to, int *ierror)
{
    call_begin("MPI_Status_f2f08 or MPI_Status_f082f", CALLER);
    give_code(ierror, status_copy(from, to));
}

EXPORT void dunlin_fortran_sizeof(const struct descriptor *variable, int *size, int *ierror)
{
    *size = descriptor_is_character(variable) ? 1 : (int)descriptor_element_bytes(variable);
    give_code(ierror, 0);
}

// mpif.h and the other MPIs' modules have one MPI_Sizeof for each type.
#define DEFINE_SIZEOF(bytes)                                                                                 \
    EXPORT void dunlin_fortran_sizeof_##bytes(UNUSED const void *variable, int *size, int *ierror)           \
    {                                                                                                        \
        *size = bytes;                                                                                       \
        give_code(ierror, 0);                                                                                \
    }
DEFINE_SIZEOF(1)
DEFINE_SIZEOF(2)
DEFINE_SIZEOF(4)
DEFINE_SIZEOF(8)
DEFINE_SIZEOF(16)
DEFINE_SIZEOF(32)

EXPORT int dunlin_fortran_equal(const int *first, const int *second)
{
    return *first == *second;
}

EXPORT int dunlin_fortran_unequal(const int *first, const int *second)
{
    return *first != *second;
}

EXPORT void dunlin_fortran_copy_value(UNUSED const int *owner, UNUSED const int *key,
                                      UNUSED const void *state, const intptr_t *value, intptr_t *copy,
                                      int *keep, int *ierror)
{
    *copy = *value;
    *keep = true;
    *ierror = 0;
}

EXPORT void dunlin_fortran_copy_int_value(UNUSED const int *owner, UNUSED const int *key,
                                          UNUSED const void *state, const int *value, int *copy, int *keep,
                                          int *ierror)
{
    *copy = *value;
    *keep = true;
    *ierror = 0;
}

EXPORT void dunlin_fortran_copy_nothing(UNUSED const int *owner, UNUSED const int *key,
                                        UNUSED const void *state, UNUSED const void *value, UNUSED void *copy,
                                        int *keep, int *ierror)
{
    *keep = false;
    *ierror = 0;
}

EXPORT void dunlin_fortran_delete_nothing(UNUSED const int *owner, UNUSED const int *key,
                                          UNUSED const void *value, UNUSED const void *state, int *ierror)
{
    *ierror = 0;
}
