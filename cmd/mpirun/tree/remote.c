#include "mpirun/tree/remote.h"

#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/tree/agent.h"
#include "mpirun/tree/token.h"
#include "mpirun/tree/wireup.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct setup *setup;
static const struct agent *agent;
static struct daemon_branch *branches; // only the branches on other hosts
static int branch_count;
static char *agent_name;

// ---- Waiting for proxies

static void lose_if_awaited(struct daemon_branch *branch, const char *why)
{
    if (branch_is_awaited(branch))
        branch_lose(branch, "cannot start the daemon on %s: %s", setup->names[branch->first], why);
}

static void lose_awaited(const char *why)
{
    for (int i = 0; i < branch_count; i++)
        lose_if_awaited(&branches[i], why);
}

// An agent that fails shows that its proxies are gone, even if their hosts are silent. But ssh exits with 255
// when it has only lost its own connection.
void remote_command_ended(struct daemon_branch *branch, int wait_status)
{
    SCOPED char *why = format_string("%s %s", agent_name, describe_end(wait_status));
    bool has_failed =
        WIFEXITED(wait_status) && WEXITSTATUS(wait_status) != 0 && WEXITSTATUS(wait_status) != 255;
    for (struct daemon_branch *each = branches; each < branches + branch_count; each++) {
        if (each != branch && agent->hosts != ALL_AT_ONCE)
            continue;
        lose_if_awaited(each, why);
        if (has_failed) {
            link_drain(&each->link);
            branch_lose(each, "lost the daemon on %s: %s", setup->names[each->first], why);
        }
    }
}

static void name_late_host(UNUSED struct trigger *trigger)
{
    for (const struct daemon_branch *branch = branches; branch < branches + branch_count; branch++) {
        if (branch_is_awaited(branch)) {
            branch_report(branch, PACKET_WARNING, 0, "still waiting for %s to start the daemon on %s",
                          agent_name, setup->names[branch->first]);
            return;
        }
    }
}

static void time_out(UNUSED struct trigger *trigger)
{
    SCOPED char *why = format_string("it has not connected within %d s (the setting launch_timeout)",
                                     (int)settings.launch_timeout);
    lose_awaited(why);
}

// ---- Starting them

// proxy_run reads these arguments. With `by_task`, a proxy adds its number among srun's tasks to `host`.
static void add_proxy_arguments(struct strings *command, int host, bool by_task)
{
    char parent_address[TCP_ADDRESS_TEXT_BYTES];
    wireup_describe(parent_address);
    words_add_all(command, (char *[]){PROXY_OPTION, DUNLIN_VERSION, NULL});
    words_add(command, "%s%d", by_task ? "+" : "", host);
    words_add(command, "%s", parent_address);
    words_add(command, "%d", (int)settings.silence_timeout);
    words_add(command, "%d", (int)settings.launch_timeout);
}

static status build_command(struct strings *command, int host)
{
    bool starts_all = agent->hosts == ALL_AT_ONCE;
    TRY(agent_begin_command(agent, setup, host, starts_all ? branch_count : 1, command));
    TRY(agent_add_launch_agent(agent, command));
    SCOPED char *program = format_string("%s/bin/mpirun", setup->prefix);
    agent_add_word(agent, command, program);
    add_proxy_arguments(command, host, starts_all);
    if (token_file())
        agent_add_word(agent, command, token_file());
    return OK;
}

// The token goes to the agent's input, which other users cannot see. A login's banner on stdout is dropped.
static bool run_with_token(struct process *process, char *const *command, char *const *environment)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return false;
    dprintf(ends[1], "%s\n", token_text());
    close(ends[1]);
    struct recipe recipe = {.program = command[0],
                            .argv = command,
                            .environment = environment,
                            .streams = {ends[0], null_device(), STDERR_FILENO},
                            .own_group = agent->scheduler != SCHEDULER_NONE};
    bool started = process_start(process, &recipe);
    close(ends[0]);
    return started;
}

static status start_proxy(struct daemon_branch *branch, char *const *environment)
{
    SCOPED_STRINGS command = {0};
    TRY(build_command(&command, branch->first));
    if (!agent_name)
        agent_name = duplicate_string(command.items[0]);
    if (setup->verbose) {
        SCOPED char *words = words_join(&command, ' ');
        branch_report(branch, PACKET_WARNING, 0, "running %s", words);
    }
    if (!run_with_token(&branch->process, command.items, environment))
        return fail(MPI_ERR_OTHER, "cannot run %s: %s", command.items[0], describe_errno());
    return OK;
}

static status start_proxies(void)
{
    TRY(wireup_listen(branch_count, branch_connect, lose_awaited));
    if (agent->passes_no_input)
        TRY(token_write_file(setup->names[0]));
    branches->shares_process = agent->hosts == ALL_AT_ONCE && branch_count > 1;
    SCOPED_STRINGS environment = agent_environment(agent);
    for (int i = 0; i < (agent->hosts == ALL_AT_ONCE ? 1 : branch_count); i++)
        TRY(start_proxy(&branches[i], environment.items));
    return OK;
}

static void await_branches(const struct setup *job_setup, struct daemon_branch *first, int count)
{
    static struct trigger deadline = {.run = time_out};
    setup = job_setup;
    branches = first;
    branch_count = count;
    trigger_after(&deadline, (double)settings.launch_timeout);
}

void remote_launch(const struct setup *job_setup, struct daemon_branch *first, int count)
{
    static struct trigger patience = {.run = name_late_host};
    await_branches(job_setup, first, count);
    agent = agent_choose(setup);
    status result = start_proxies();
    if (result)
        lose_awaited(status_message(result));
    trigger_after(&patience, SILENCE_WARNING_SECONDS);
}

void remote_invite(const struct setup *job_setup, struct daemon_branch *first, int count)
{
    await_branches(job_setup, first, count);
    status result = wireup_listen(count, branch_connect, lose_awaited);
    if (result) {
        lose_awaited(status_message(result));
        return;
    }
    char address[TCP_ADDRESS_TEXT_BYTES];
    wireup_describe(address);
    for (int i = 0; i < count; i++)
        branch_report(&branches[i], PACKET_INVITATION, 0, "%s", address);
}
