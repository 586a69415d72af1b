// The calls that need no api function: conversions between languages, arithmetic and the clock.
#include "abi/call.h"
#include "abi/convert.h"
#include "profile/control.h"

// The linker warns if a common block is less aligned here than in gfortran's objects.
#define DEFINE_COMMON(type, name) _Alignas(32) type name;
EACH_COMMON(DEFINE_COMMON)

EXPORT void *MPI_F_STATUS_IGNORE = FORTRAN_SENTINEL(status_ignore);
EXPORT void *MPI_F_STATUSES_IGNORE = FORTRAN_SENTINEL(statuses_ignore);
EXPORT void *MPI_F08_STATUS_IGNORE = F08_SENTINEL(status_ignore);
EXPORT void *MPI_F08_STATUSES_IGNORE = F08_SENTINEL(statuses_ignore);

// MPI_Comm_toint and its kin give the Fortran handle.
#define DEFINE_CONVERSIONS(Word, type, kind)                                                                 \
    DEFINE_CALL(int, MPI_##Word##_c2f, type value)                                                           \
    {                                                                                                        \
        return (int)handle_translate(IN_C, kind, value);                                                     \
    }                                                                                                        \
    DEFINE_CALL(type, MPI_##Word##_f2c, int value)                                                           \
    {                                                                                                        \
        return (type)handle_translate(IN_FORTRAN, kind, value);                                              \
    }                                                                                                        \
    EXPORT_ALIAS(MPI_##Word##_toint, PMPI_##Word##_c2f);                                                     \
    EXPORT_ALIAS(PMPI_##Word##_toint, PMPI_##Word##_c2f);                                                    \
    EXPORT_ALIAS(MPI_##Word##_fromint, PMPI_##Word##_f2c);                                                   \
    EXPORT_ALIAS(PMPI_##Word##_fromint, PMPI_##Word##_f2c)

DEFINE_CONVERSIONS(Comm, handle, OBJECT_COMM);
DEFINE_CONVERSIONS(Errhandler, handle, OBJECT_ERRHANDLER);
DEFINE_CONVERSIONS(File, intptr_t, OBJECT_FILE);
DEFINE_CONVERSIONS(Group, handle, OBJECT_GROUP);
DEFINE_CONVERSIONS(Info, handle, OBJECT_INFO);
DEFINE_CONVERSIONS(Message, handle, OBJECT_MESSAGE);
DEFINE_CONVERSIONS(Op, handle, OBJECT_OP);
DEFINE_CONVERSIONS(Request, handle, OBJECT_REQUEST);
DEFINE_CONVERSIONS(Session, handle, OBJECT_SESSION);
DEFINE_CONVERSIONS(Type, handle, OBJECT_DATATYPE);
DEFINE_CONVERSIONS(Win, handle, OBJECT_WINDOW);

static bool is_real_status(const struct abi_status *given)
{
    return !status_is_ignored(given) && given != MPI_F_STATUS_IGNORE && given != MPI_F_STATUSES_IGNORE &&
           given != MPI_F08_STATUS_IGNORE && given != MPI_F08_STATUSES_IGNORE;
}

int status_copy(const struct abi_status *from, struct abi_status *to)
{
    if (!is_real_status(from) || !is_real_status(to))
        return call_leave_unlocked(fail(MPI_ERR_ARG, "a status that is ignored cannot be converted"));
    *to = *from;
    return 0;
}

#define DEFINE_STATUS_CONVERSION(name)                                                                       \
    DEFINE_CALL(int, name, const struct abi_status *from, struct abi_status *to)                             \
    {                                                                                                        \
        call_begin(#name, CALLER);                                                                           \
        return status_copy(from, to);                                                                        \
    }

DEFINE_STATUS_CONVERSION(MPI_Status_c2f)
DEFINE_STATUS_CONVERSION(MPI_Status_f2c)
DEFINE_STATUS_CONVERSION(MPI_Status_c2f08)
DEFINE_STATUS_CONVERSION(MPI_Status_f082c)
DEFINE_STATUS_CONVERSION(MPI_Status_f2f08)
DEFINE_STATUS_CONVERSION(MPI_Status_f082f)

DEFINE_CALL(intptr_t, MPI_Aint_add, intptr_t base, intptr_t displacement)
{
    return (intptr_t)((uintptr_t)base + (uintptr_t)displacement);
}

DEFINE_CALL(intptr_t, MPI_Aint_diff, intptr_t first, intptr_t second)
{
    return (intptr_t)((uintptr_t)first - (uintptr_t)second);
}

DEFINE_CALL(double, MPI_Wtime, void)
{
    return api_wtime();
}

DEFINE_CALL(double, MPI_Wtick, void)
{
    return api_wtick();
}

DEFINE_CALL(int, MPI_Pcontrol, int level, ...)
{
    profile_control(level);
    return 0;
}
