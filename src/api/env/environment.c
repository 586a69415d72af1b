// Inquiries about the library and the machine, memory for the program, and MPI_Abort.
#include "api/calls.h"
#include "api/strings.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "comm/allocation.h"
#include "comm/hardware.h"
#include "comm/info.h"
#include "engine/backtrace.h"

#include <inttypes.h>
#include <unistd.h>

status api_get_version(int *version, int *subversion)
{
    *version = MPI_VERSION;
    *subversion = MPI_SUBVERSION;
    return OK;
}

status api_get_library_version(char *version, int *resultlen)
{
    *resultlen = give_string("Dunlin " DUNLIN_VERSION, version, MPI_MAX_LIBRARY_VERSION_STRING);
    return OK;
}

status api_get_processor_name(char *name, int *resultlen)
{
    TRY(boot_start());
    *resultlen = give_string(boot_host_name(job.host), name, MPI_MAX_PROCESSOR_NAME);
    return OK;
}

status api_get_hw_resource_info(struct info **hw_info)
{
    int places[HARDWARE_LEVELS];
    TRY(hardware_locate(places));
    *hw_info = info_new();
    for (enum hardware_level level = LEVEL_MACHINE; level < HARDWARE_LEVELS; level++)
        if (places[level] != PLACE_ABSENT)
            info_set(*hw_info, hardware_level_name(level), places[level] >= 0 ? "true" : "false");
    return OK;
}

double api_wtime(void)
{
    return (double)clock_now() * (1 / (double)SECOND);
}

double api_wtick(void)
{
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC, &tick);
    return (double)tick.tv_sec + (double)tick.tv_nsec / (double)SECOND;
}

status api_alloc_mem(int64_t size, struct info *info, void **baseptr)
{
    int64_t alignment = info_get_number(info, "mpi_minimum_memory_alignment", 1);
    if (size < 0)
        return fail(MPI_ERR_ARG, "the size is negative (%" PRId64 ")", size);
    if (alignment < 1 || (alignment & (alignment - 1)) != 0)
        return fail(MPI_ERR_INFO_VALUE, "mpi_minimum_memory_alignment is %" PRId64 ", which is no power of 2",
                    alignment);
    return allocation_new(size, alignment, baseptr);
}

status api_free_mem(void *base)
{
    return allocation_free(base);
}

status api_abort(struct comm *comm, int errorcode)
{
    char label[COMM_LABEL_BYTES];
    SCOPED char *line = backtrace_call_line("called");
    SCOPED char *message = format_string("MPI_Abort was called with error code %d on %s%s", errorcode,
                                         comm ? comm_label(comm, label) : "MPI_COMM_NULL", line);
    if (settings.fault_tolerance && comm == &comm_self && job.size > 1) {
        boot_warn(message);
        _exit(errorcode);
    }
    boot_abort(errorcode, message);
}
