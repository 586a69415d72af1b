// Whatever the hostfile, rankfile, settings file or policy, a plan is either refused with a reason or whole.
#include "base/memory.h"
#include "mpirun/plan/plan.h"
#include "random.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROUNDS = 1500, TEXT_BYTES = 256 };

static const struct {
    char *option;
    bool takes_file;
    const char *sample;
} inputs[] = {
    {"--hostfile", true, "a slots=2 max_slots=3\r\nme@b:4 # c\n[2001:db8::1]:2\n2001:db8::2 user=x\n+n0\n"},
    {"-f", true, "a:2 ifhn=x\nb\n"},
    {"--rankfile", true, "rank 0=a slot=0:0-1;1:*\nrank 1=b slot=1,2\n"},
    {"--tune", true,
     "btl = ^a,b\n--mca stall_time 1.5 -x A=b\ntcp_port_min='4k'\non_deadlock=WAIT\nmap_by=numa\n"},
    {"-H", false, "a:2,me@b:*,[2001:db8::1]:3"},
    {"--map-by", false, "ppr:2:socket:PE=1,span"},
    {"--map-by", false, "pe-list=0-2,3:nolocal"},
    {"--bind-to", false, "core:2:overload-allowed"},
    {"-bind-to", false, "user:0+2,1-3"},
    {"-hosts-group", false, "a,n[01-03,7]x[1-2]"},
    {"--rank-by", false, "numa:span"},
};

static void mutate(char *text)
{
    static const char signs[] = " \t\r\n#=:,;^[]@*+-\"'019az\xef\xc2";
    size_t length = strlen(text), at = below(length + 1);
    size_t dropped = below(2) ? below((size_t)smaller(6, (int64_t)(length - at)) + 1) : 0;
    size_t added = below(3) != 0;
    memmove(text + at + added, text + at + dropped, length - at - dropped + 1);
    if (added)
        text[at] = signs[below(sizeof signs - 1)];
}

static status make_plan(struct launch_plan *plan, char *option, char *value)
{
    char *argv[] = {"mpirun", "-n", "2", option, value, "true", NULL};
    TRY(plan_read(plan, argv));
    return plan_map(plan);
}

static bool is_whole(const struct launch_plan *plan)
{
    int placed = 0;
    for (const struct plan_host *host = plan->hosts; host < plan->hosts + plan->host_count; host++) {
        placed += host->rank_count;
        if (!*host->name || *host->name == '-' || strpbrk(host->name, " \t\r\n#=,;\"'[]@"))
            return false;
    }
    for (int rank = 0; rank < plan->rank_count; rank++)
        if (plan->ranks[rank].host < 0 || plan->ranks[rank].host >= plan->host_count)
            return false;
    return plan->rank_count == 2 && placed == 2;
}

// A plan lasts as long as mpirun does, and is never freed.
const char *__asan_default_options(void); // NOLINT(bugprone-reserved-identifier,cert-dcl*)
__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}

int main(void)
{
    setenv("HWLOC_SYNTHETIC", "pack:2 core:2 pu:1", 1);
    int file = memfd_create("input", 0), accepted = 0;
    SCOPED char *path = format_string("/proc/self/fd/%d", file);
    for (size_t round = 0; round < ROUNDS; round++) {
        char text[TEXT_BYTES];
        size_t kind = round % LENGTH(inputs);
        snprintf(text, sizeof text, "%s", inputs[kind].sample);
        for (size_t edits = below(5); edits > 0; edits--)
            mutate(text);
        if (ftruncate(file, 0) || pwrite(file, text, strlen(text), 0) < 0)
            die("cannot write the input");

        struct launch_plan plan;
        status result = make_plan(&plan, inputs[kind].option, inputs[kind].takes_file ? path : text);
        if (result ? !*status_message(result) : !is_whole(&plan))
            die("round %zu: %s went wrong on:\n%s", round, inputs[kind].option, text);
        accepted += result == OK;
    }
    if (accepted < ROUNDS / 10 || accepted > ROUNDS - ROUNDS / 10)
        die("%d of %d inputs were accepted, so one outcome is hardly tried", accepted, ROUNDS);
    return 0;
}
