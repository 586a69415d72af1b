#include "base/install.h"
#include "base/kernel_file.h"
#include "base/memory.h"
#include "base/text.h"
#include "mpirun/plan/topology.h"
#include "net/address.h"
#include "probe/probe.h"
#include "transport/adapters.h"

#include <net/if.h>
#include <sodium.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <unistd.h>

static void put_number(json_t *facts, const char *key, int64_t number)
{
    json_object_set_new(facts, key, json_integer(number));
}

// No limit is INT64_MAX. Ranks raise their own soft limit on open files, so there the hard one counts.
static void put_limit(json_t *facts, const char *key, int resource)
{
    struct rlimit limit = {0};
    getrlimit(resource, &limit);
    rlim_t value = resource == RLIMIT_NOFILE ? limit.rlim_max : limit.rlim_cur;
    put_number(facts, key, value > INT64_MAX ? INT64_MAX : (int64_t)value);
}

static void put_build(json_t *facts)
{
    SCOPED char *path = format_string("%s/lib/libmpi_abi.so.1", install_prefix());
    FILE *library = fopen(path, "re");
    if (!library)
        return;
    crypto_generichash_state state;
    unsigned char block[1 << 16], hash[crypto_generichash_BYTES_MIN];
    char digits[2 * sizeof hash + 1];
    crypto_generichash_init(&state, NULL, 0, sizeof hash);
    for (size_t bytes; (bytes = fread(block, 1, sizeof block, library));)
        crypto_generichash_update(&state, block, bytes);
    fclose(library);
    crypto_generichash_final(&state, hash, sizeof hash);
    sodium_bin2hex(digits, sizeof digits, hash, sizeof hash);
    json_object_set_new(facts, "build", json_sprintf("library %.12s", digits));
}

// Adds the speed and MTU of the interface that TCP prefers.
static void put_interface(json_t *facts)
{
    struct interfaces found;
    if (settings_load() || interfaces_find(&found, &settings.tcp_if_include, &settings.tcp_if_exclude))
        return;
    if (found.all[0].megabits > 0)
        json_object_set_new(facts, "adapter speed", json_sprintf("%d Mb/s", found.all[0].megabits));
    struct ifreq request = {0};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", found.all[0].name);
    int any_socket = socket(AF_UNIX, SOCK_DGRAM, 0);
    if (ioctl(any_socket, SIOCGIFMTU, &request) == 0)
        json_object_set_new(facts, "MTU", json_sprintf("%d bytes", request.ifr_mtu));
    close(any_socket);
}

// A container may forbid process_vm_readv altogether. Yama forbids it between processes: at scope 2 for all
// but root, and at 3 for everyone.
static bool allows_single_copy(void)
{
    int scope = 0, copy = 0;
    struct kernel_line yama = kernel_file_read("/proc/sys/kernel/yama/ptrace_scope");
    text_to_int(yama.text, 0, INT32_MAX, &scope);
    struct iovec to = {&copy, sizeof copy}, from = {&scope, sizeof scope};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) > 0 && scope < (geteuid() ? 2 : 3);
}

static int64_t usable_cpus(void)
{
    int64_t cpus = allowed_cpu_count(), quota = (int64_t)(cgroup_cpu_quota() + 0.5);
    return quota > 0 ? smaller(cpus, quota) : cpus;
}

json_t *probe_facts(const char *directory)
{
    struct utsname system;
    uname(&system);
    json_t *facts = json_pack("{ss}", "processor", system.machine);
    const char *ranks = getenv("PMI_SIZE");
    put_number(facts, "ranks", ranks ? strtol(ranks, NULL, 10) : 1);
    put_number(facts, "CPUs", usable_cpus());
    struct adapter_list adapters;
    adapters_find(&adapters); // a failure is reported by MPI_Init, in the trial of routes
    put_number(facts, "adapters", adapters.kinds);
    put_number(facts, "in directory", access(directory, X_OK) == 0);
    put_number(facts, "single copy", allows_single_copy());
    put_limit(facts, "files", RLIMIT_NOFILE);
    put_limit(facts, "processes", RLIMIT_NPROC);
    put_limit(facts, "stack", RLIMIT_STACK);
    put_limit(facts, "locked", RLIMIT_MEMLOCK);
    put_limit(facts, "file size", RLIMIT_FSIZE);
    put_build(facts);
    put_interface(facts);
    return facts;
}
