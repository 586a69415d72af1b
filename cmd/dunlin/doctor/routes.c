// Jobs of all hosts together: whether they start, which network they choose, and who can connect to whom.
//
// Two ranks share one connection, and a firewall may let only one of them make it. So each rank connects to
// the higher ranks, and a second job has the hosts in the opposite order.
#include "base/memory.h"
#include "dunlin/doctor/checks.h"
#include "dunlin/doctor/findings.h"

#include <string.h>

#define OPEN_PORTS                                                                                           \
    "Open a range of TCP ports in the firewall, and name it with --mca tcp_port_min 50100 --mca "            \
    "tcp_port_range 200. Or check the routes, and name a network that all hosts share with --mca "           \
    "tcp_if_include."

static const struct finding_kind
    no_tree = {PROBLEM, "the hosts cannot start jobs on each other, as they do in a large job",
               "Let every host log in to the others without a password and connect back, or set --mca "
               "launch_flat 1."},
    slow_network =
        {WARNING, "jobs fall back to TCP, though a host has a fast adapter",
         "Install the adapter's library and driver on every host, or keep the hosts without one out "
         "of the hostfile."},
    closed_host = {PROBLEM, "no other host can connect to this one", OPEN_PORTS},
    no_route = {PROBLEM, "one host cannot connect to another", OPEN_PORTS};

static const char *line_with(const struct trial *trial, const char *text)
{
    for (int i = 0; i < trial->errors.count; i++)
        if (strstr(trial->errors.items[i], text))
            return trial->errors.items[i];
    return NULL;
}

// This host has already started each daemon, so a failure now is a login between two other hosts.
static void run_together(struct trial *trial)
{
    trials_run(trial, 1, "checking routes");
    if (!trial->as_tree || !line_with(trial, "cannot start the daemon on"))
        return;
    SCOPED char *name = trial_name(trial), *errors = words_join(&trial->errors, '\n');
    findings_add(&no_tree, name, "%s", errors);
    trial_reset(trial);
    trial->as_tree = false;
    trials_run(trial, 1, "checking routes");
}

// The library has explained its choice, with a line for each network.
static void print_choice(const struct trial *trial)
{
    const char *heading = line_with(trial, "between hosts:"),
               *warning = line_with(trial, "using TCP, though");
    printf("network: %s\n", heading ? heading : "none was chosen");
    for (int i = 0; i < trial->errors.count; i++)
        if (text_is_among(trial->errors.items[i], "*?chosen:* *?second?best:* *?not?used:*"))
            printf("         %s\n", trial->errors.items[i]);
    if (warning)
        findings_add(&slow_network, "all hosts", "%s", strstr(warning, "using TCP"));
}

// Returns whether every rank has said whom it cannot reach.
static bool take_routes(const struct trial *trial)
{
    int finished = 0;
    for (size_t i = 0; i < json_array_size(trial->records); i++) {
        json_t *record = json_array_get(trial->records, i), *cause = NULL;
        int from = 0, to = 0;
        finished += json_object_get(record, "finished") != NULL;
        if (json_unpack(record, "{si si so}", "from", &from, "to", &to, "cause", &cause) == 0 && from >= 0 &&
            from < to && to < trial->host_count)
            json_object_set(trial->hosts[from]->unreachable, trial->hosts[to]->host->name, cause);
    }
    return finished == trial->host_count;
}

static const char *cause_between(const struct checked_host *from, const struct checked_host *to)
{
    return json_string_value(json_object_get(from->unreachable, to->host->name));
}

// Returns how many hosts cannot connect to `callee`.
static int report_callers(struct checked_host **hosts, int count, const struct checked_host *callee)
{
    int failed = 0;
    for (int i = 0; i < count; i++)
        failed += cause_between(hosts[i], callee) != NULL;
    if (failed == count - 1) {
        findings_add(&closed_host, callee->host->name, "%s",
                     cause_between(hosts[hosts[0] == callee], callee));
        return failed;
    }
    for (int i = 0; i < count; i++) {
        if (cause_between(hosts[i], callee)) {
            SCOPED char *route = format_string("%s to %s", hosts[i]->host->name, callee->host->name);
            findings_add(&no_route, route, "%s", cause_between(hosts[i], callee));
        }
    }
    return failed;
}

void check_routes(struct checked_host **hosts, int count)
{
    SCOPED struct checked_host **reversed = allocate_zeroed((size_t)count, sizeof(struct checked_host *));
    for (int i = 0; i < count; i++)
        reversed[i] = hosts[count - 1 - i];
    struct trial trial = {
        .task = "routes", .hosts = hosts, .host_count = count, .ranks_each = 1, .as_tree = true};
    run_together(&trial);
    print_choice(&trial);
    bool complete = take_routes(&trial);
    if (complete) {
        trial_reset(&trial);
        trial.hosts = reversed;
        run_together(&trial);
        complete = take_routes(&trial);
    }
    if (!complete)
        diagnose_failure(&trial);
    trial_reset(&trial);

    long all = (long)count * (count - 1), failed = 0;
    for (int i = 0; i < count; i++)
        failed += report_callers(hosts, count, hosts[i]);
    if (complete)
        printf("routes:  %ld of %ld work, from each host to each other\n", all - failed, all);
    else
        puts("routes:  not all were tried, since a job of all hosts fails");
}
