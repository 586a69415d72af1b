// dunlin doctor: checks a machine or a cluster before a real job does.
#include "base/memory.h"
#include "base/settings.h"
#include "dunlin/commands.h"
#include "dunlin/doctor/checks.h"
#include "dunlin/doctor/findings.h"

#include <string.h>

static const char help[] = "Usage: dunlin doctor [OPTION...]\n"
                           "Checks logins, versions, limits, routes, the network chosen and its speed.\n"
                           "\n"
                           "  --hostfile FILE      the hosts; by default the batch job's, or this one\n"
                           "  -H HOST[:SLOTS],...  the hosts, as a list\n"
                           "  --mca NAME VALUE     a setting that your jobs use\n"
                           "  -x NAME[=VALUE]      a variable that your jobs use\n"
                           "  --prefix FOLDER      where Dunlin is on the other hosts\n"
                           "\n"
                           "The exit status is 1 if it finds a problem that would make jobs fail.\n";

// The options are mpirun's, so they are read as the command line of a job.
static status read_options(struct launch_plan *plan, int argc, char **argv)
{
    static char placeholder[] = "program";
    static struct strings line;
    if (argv[argc - 1][0] == '-' && !strchr(argv[argc - 1], '='))
        return fail(MPI_ERR_ARG, "%s lacks its value, or is no option; see dunlin doctor --help",
                    argv[argc - 1]);
    for (int i = 0; i < argc; i++)
        strings_add(&line, argv[i]);
    strings_add(&line, placeholder);
    TRY(plan_read(plan, line.items));
    if (plan->apps[0].argv[0] != placeholder)
        return fail(MPI_ERR_ARG, "doctor takes only options, such as --hostfile %s", plan->apps[0].argv[0]);
    return OK;
}

// The doctor uses shorter timeouts than a job, since the user is waiting and a test job has no work to lose.
static status lower_timeout(const char *name, const char *seconds)
{
    return setting_find(name)->source ? OK : settings_set(name, seconds, "dunlin doctor");
}

static status prepare(struct launch_plan *plan, int argc, char **argv)
{
    TRY(read_options(plan, argc, argv));
    TRY(lower_timeout("launch_timeout", "20"));
    TRY(lower_timeout("silence_timeout", "8"));
    return trials_prepare(plan);
}

// Keeps the hosts that gave facts, and with `must_work` also ran a job. Returns how many are left.
static int keep_hosts(struct checked_host **hosts, int count, bool must_work)
{
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (hosts[i]->facts && (hosts[i]->works || !must_work))
            hosts[kept++] = hosts[i];
    return kept;
}

static void examine(struct checked_host **hosts, int count)
{
    check_path();
    check_hosts(hosts, count);
    findings_print();
    count = keep_hosts(hosts, count, false);
    if (count > 0)
        check_facts(hosts, count);
    findings_print();
    count = keep_hosts(hosts, count, true);
    if (count > 1)
        check_routes(hosts, count);
    findings_print();
    if (count > 0)
        check_links(hosts, count);
    findings_print();
}

int command_doctor(int argc, char **argv)
{
    if (argc == 2 && text_is_among(argv[1], "-h -help --help")) {
        fputs(help, stdout);
        return 0;
    }
    static struct launch_plan plan;
    die_on_error(prepare(&plan, argc, argv));

    SCOPED struct checked_host *checked = allocate_zeroed((size_t)plan.host_count, sizeof *checked);
    SCOPED struct checked_host **hosts =
        allocate_zeroed((size_t)plan.host_count, sizeof(struct checked_host *));
    for (int i = 0; i < plan.host_count; i++) {
        checked[i] = (struct checked_host){.host = &plan.hosts[i], .unreachable = json_object()};
        hosts[i] = &checked[i];
    }
    examine(hosts, plan.host_count);
    for (int i = 0; i < plan.host_count; i++) {
        json_decref(checked[i].facts);
        json_decref(checked[i].unreachable);
    }

    int problems = findings_count(PROBLEM), warnings = findings_count(WARNING);
    printf("%d problem%s, %d warning%s\n", problems, problems == 1 ? "" : "s", warnings,
           warnings == 1 ? "" : "s");
    return problems > 0;
}
