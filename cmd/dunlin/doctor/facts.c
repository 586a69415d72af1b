// Finds what a small test job survives but a real job may not: low limits, and hosts unlike the others.
#include "base/memory.h"
#include "dunlin/doctor/checks.h"
#include "dunlin/doctor/findings.h"

#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define IN_LIMITS_CONF(item)                                                                                 \
    "Raise " item " in /etc/security/limits.conf, or in the batch system's service, and log in again."

static const struct finding_kind
    few_files = {WARNING, "too few open files are allowed for a TCP connection to every other rank",
                 IN_LIMITS_CONF("nofile")},
    little_locked = {WARNING, "locked memory is limited, and the network adapter needs it for long messages",
                     IN_LIMITS_CONF("memlock to unlimited")},
    small_stack = {WARNING, "the stack is smaller than on this host: ulimit -s does not follow a login",
                   IN_LIMITS_CONF("stack")},
    small_files = {WARNING, "the size of files is limited, and a job's shared memory counts as one",
                   IN_LIMITS_CONF("fsize")},
    few_cpus = {WARNING, "there are more slots than CPUs, so ranks will wait for each other's turns",
                "Lower slots= in the hostfile, or give the container or batch job more CPUs."},
    no_directory = {WARNING, "the working directory is missing, so ranks will start in the home directory",
                    "Start jobs from a folder that all hosts share, or give mpirun --wdir."},
    no_single_copy = {WARNING, "ranks may not read each other's memory, so long messages are copied twice",
                      "Let the container use process_vm_readv (--cap-add SYS_PTRACE), and keep "
                      "kernel.yama.ptrace_scope at 0 or 1."};

// Facts that should be the same everywhere.
static const struct {
    const char *key;
    struct finding_kind kind;
} alike[] = {
    {"processor",
     {PROBLEM, "the kind of processor differs from most hosts'",
      "Keep each kind in a hostfile of its own: the hosts of a job must lay out data alike."}},
    {"build",
     {WARNING, "Dunlin has the same version as on most hosts, but is another build",
      "Install one build everywhere, or use one copy on a shared file system."}},
    {"MTU",
     {WARNING, "the first network interface's MTU differs from most hosts'",
      "Set one MTU on all hosts of a subnet, with `ip link set INTERFACE mtu BYTES`."}},
    {"adapter speed",
     {WARNING, "the network adapter runs at another speed than most hosts'",
      "See what it agreed with the switch, with `ethtool INTERFACE`, and try another cable or port."}},
};

static int64_t number_of(const struct checked_host *checked, const char *key)
{
    return json_integer_value(json_object_get(checked->facts, key));
}

// NULL if the host does not know, as a virtual adapter does not know its speed.
static const char *text_of(const struct checked_host *checked, const char *key)
{
    return json_string_value(json_object_get(checked->facts, key));
}

static int64_t slots_of(const struct checked_host *checked)
{
    return checked->host->slots ? checked->host->slots : number_of(checked, "ranks");
}

static void check_limits(const struct checked_host *checked, int64_t all_slots, int64_t stack_here)
{
    enum { FILES_BESIDES = 64 };
    const char *name = checked->host->name;
    int64_t files = number_of(checked, "files"), locked = number_of(checked, "locked");
    int64_t stack = number_of(checked, "stack"), file_size = number_of(checked, "file size");
    if (files < all_slots - slots_of(checked) + FILES_BESIDES)
        findings_add(&few_files, name, "ulimit -Hn is %" PRId64 ", for %" PRId64 " slots", files, all_slots);
    if (number_of(checked, "adapters") && locked < INT64_MAX)
        findings_add(&little_locked, name, "ulimit -l is %" PRId64, locked / 1024);
    if (stack < stack_here)
        findings_add(&small_stack, name, "ulimit -s is %" PRId64, stack / 1024);
    if (file_size < INT64_MAX)
        findings_add(&small_files, name, "ulimit -f is %" PRId64, file_size / 1024);
}

static void check_surroundings(const struct checked_host *checked, const char *directory)
{
    const char *name = checked->host->name;
    if (slots_of(checked) > number_of(checked, "CPUs"))
        findings_add(&few_cpus, name, "%" PRId64 " slots on %" PRId64 " CPUs", slots_of(checked),
                     number_of(checked, "CPUs"));
    if (!number_of(checked, "in directory"))
        findings_add(&no_directory, name, "cannot enter %s", directory);
    if (!number_of(checked, "single copy"))
        findings_add(&no_single_copy, name, "process_vm_readv is forbidden");
}

// The value that most hosts have; in a tie, the earliest. NULL if no host has one.
static const char *commonest(struct checked_host **hosts, int count, const char *key)
{
    json_auto_t *tally = json_object();
    const char *best = NULL;
    json_int_t most = 0;
    for (int i = count - 1; i >= 0; i--) {
        const char *value = text_of(hosts[i], key);
        if (!value)
            continue;
        json_int_t times = json_integer_value(json_object_get(tally, value)) + 1;
        json_object_set_new(tally, value, json_integer(times));
        if (times >= most) {
            most = times;
            best = value;
        }
    }
    return best;
}

static void check_likeness(struct checked_host **hosts, int count, const char *key,
                           const struct finding_kind *kind)
{
    const char *usual = commonest(hosts, count, key);
    for (int i = 0; usual && i < count; i++) {
        const char *own = text_of(hosts[i], key);
        if (own && strcmp(own, usual) != 0)
            findings_add(kind, hosts[i]->host->name, "%s, against %s", own, usual);
    }
}

static void print_lowest(struct checked_host **hosts, int count, const char *key, const char *label, int unit)
{
    int64_t lowest = INT64_MAX;
    for (int i = 0; i < count; i++)
        lowest = smaller(lowest, number_of(hosts[i], key));
    if (lowest == INT64_MAX)
        printf("%s unlimited", label);
    else
        printf("%s %" PRId64 "%s", label, lowest / unit, unit > 1 ? " KB" : "");
}

void check_facts(struct checked_host **hosts, int count)
{
    int64_t all_slots = 0;
    for (int i = 0; i < count; i++)
        all_slots += slots_of(hosts[i]);
    struct rlimit stack = {0};
    getrlimit(RLIMIT_STACK, &stack);
    SCOPED char *directory = get_current_dir_name();
    for (int i = 0; i < count; i++) {
        check_limits(hosts[i], all_slots, stack.rlim_cur > INT64_MAX ? INT64_MAX : (int64_t)stack.rlim_cur);
        check_surroundings(hosts[i], directory);
    }
    for (size_t i = 0; i < LENGTH(alike); i++)
        check_likeness(hosts, count, alike[i].key, &alike[i].kind);

    printf("limits:  %" PRId64 " slots; at least: ", all_slots);
    print_lowest(hosts, count, "files", "open files", 1);
    print_lowest(hosts, count, "processes", ", processes", 1);
    print_lowest(hosts, count, "stack", ", stack", 1024);
    print_lowest(hosts, count, "locked", ", locked memory", 1024);
    putchar('\n');
}
