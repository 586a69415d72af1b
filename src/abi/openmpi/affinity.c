// OMPI_Affinity_str, which describes a rank's binding for people to read.
#include "abi/call.h"
#include "abi/export.h"
#include "base/kernel_file.h"

#include <sched.h>

enum { STRING_BYTES = 1024, FORMAT_COUNT = 2, CPUS_MAX = 8192 };

struct affinity {
    cpu_set_t cpus[CPUS_MAX / CPU_SETSIZE];
};

// The launcher's binding, since the program may change its own later.
static struct affinity initial;

static struct affinity current_binding(void)
{
    struct affinity binding = {0};
    sched_getaffinity(0, sizeof binding.cpus, binding.cpus);
    return binding;
}

__attribute__((constructor)) static void record_initial_binding(void)
{
    initial = current_binding();
}

static bool has_cpu(const struct affinity *binding, int cpu)
{
    return CPU_ISSET_S((size_t)cpu, sizeof binding->cpus, binding->cpus);
}

// Such as "CPUs 0-3,8".
static void describe(struct affinity binding, char *text)
{
    const char *before = "CPUs ";
    int length = 0;
    for (int first = 0, last; first < CPUS_MAX && length < STRING_BYTES; first = last + 1) {
        last = first;
        if (!has_cpu(&binding, first))
            continue;
        while (has_cpu(&binding, last + 1))
            last++;
        length += snprintf(text + length, (size_t)(STRING_BYTES - length), last > first ? "%s%d-%d" : "%s%d",
                           before, first, last);
        before = ",";
    }
}

// Both of Open MPI's formats give the kernel's CPU numbers here.
DEFINE_CALL(int, OMPI_Affinity_str, int format, char *bound, char *current, char *existing)
{
    call_begin("OMPI_Affinity_str", CALLER);
    if (format < 0 || format >= FORMAT_COUNT)
        return call_leave_unlocked(fail(MPI_ERR_ARG, "%d is no ompi_affinity_fmt_t", format));
    if (!bound || !current || !existing)
        return call_leave_unlocked(fail(MPI_ERR_ARG, "one of the three strings is a null pointer"));
    describe(initial, bound);
    describe(current_binding(), current);
    snprintf(existing, STRING_BYTES, "CPUs %s", kernel_file_read("/sys/devices/system/cpu/online").text);
    return 0;
}
