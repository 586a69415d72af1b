#include "mpirun/tree/remote.h"

#include "base/memory.h"
#include "base/text.h"
#include "mpirun/tree/relay.h"
#include "mpirun/words.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <wordexp.h>

static const struct setup *setup;
static struct branch *branches;
static int branch_count;
static struct words shell;
static struct switchboard *board;
static struct trigger board_ready;

int remote_fanout(const struct setup *given)
{
    return settings.launch_flat ? given->host_count : (int)settings.launch_fanout;
}

const char *remote_command_name(void)
{
    return shell.items[0];
}

// ---- Connections

static const uint8_t *key_for(UNUSED void *owner, UNUSED uint64_t caller, UNUSED uint32_t door)
{
    return job_secret;
}

static void on_connected(UNUSED void *owner, uint64_t caller, int socket)
{
    struct branch *branch = caller < (uint64_t)setup->host_count ? tree_awaited_branch((int)caller) : NULL;
    if (!branch) {
        close(socket);
        return;
    }
    link_attach(&branch->link, socket);
    link_watch_silence(&branch->link);
}

static void lose_awaited(const char *why)
{
    for (struct branch *branch = branches; branch < branches + branch_count; branch++)
        if (branch_is_awaited(branch))
            branch_lose(branch, "cannot start the daemon on %s: %s", setup->names[branch->first], why);
}

static void poll_board(struct trigger *trigger)
{
    status result = switchboard_poll(board);
    if (result)
        lose_awaited(status_message(result));
    for (int i = 0; i < branch_count; i++)
        if (branch_is_awaited(&branches[i]))
            return;
    trigger_cancel(trigger);
    switchboard_close(board);
}

static void time_out(UNUSED struct trigger *trigger)
{
    SCOPED char *why = format_string("it has not connected within %d s (the setting launch_timeout)",
                                     (int)settings.launch_timeout);
    lose_awaited(why);
}

static status listen_for_relays(void)
{
    struct switchboard_options options = {.identity = PARENT_IDENTITY,
                                          .include = settings.launch_if_include,
                                          .exclude = settings.launch_if_exclude,
                                          .first_port = (int)settings.tcp_port_min,
                                          .port_count = (int)settings.tcp_port_range,
                                          .silence_seconds = (int)settings.silence_timeout,
                                          .callers = branch_count,
                                          .key_for = key_for,
                                          .connected = on_connected};
    if (*settings.launch_ports) {
        int first, last;
        SCOPED_STRINGS ends = text_split(settings.launch_ports, "-:");
        if (ends.count < 1 || ends.count > 2 || !text_to_int(ends.items[0], 1, UINT16_MAX, &first) ||
            !text_to_int(ends.items[ends.count - 1], first, UINT16_MAX, &last))
            return fail(MPI_ERR_ARG, "launch_ports is \"%s\", and should be a range such as 50000-50099",
                        settings.launch_ports);
        options.first_port = first;
        options.port_count = last - first + 1;
    }
    TRY(switchboard_open(&options, &board));
    board_ready.run = poll_board;
    trigger_when_readable(&board_ready, switchboard_descriptor(board));
    return OK;
}

// ---- Commands

static status add_shell_words(const char *text)
{
    wordexp_t split;
    if (wordexp(text, &split, WRDE_NOCMD))
        return fail(MPI_ERR_ARG, "cannot split the remote shell's words, %s; check their quotes", text);
    words_add_all(&shell, split.we_wordv);
    wordfree(&split);
    return OK;
}

static status choose_shell(void)
{
    // Open MPI lists alternatives, as in "ssh : rsh".
    const char *alternatives = strstr(settings.remote_shell, " : ");
    int length =
        alternatives ? (int)(alternatives - settings.remote_shell) : (int)strlen(settings.remote_shell);
    SCOPED char *first = format_string("%.*s", length, settings.remote_shell);
    TRY(add_shell_words(first));
    if (shell.count == 0)
        return fail(MPI_ERR_ARG, "the setting remote_shell is empty");
    if (strcmp(basename(shell.items[0]), "ssh") == 0)
        words_add(&shell, "-x");
    return add_shell_words(settings.remote_shell_args);
}

// For sh and csh alike. Plain words stay as they are, for the remote shells that involve no shell.
static void add_quoted(struct words *command, const char *word)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_/.,:@+-";
    SCOPED char *quoted = allocate(2 * strlen(word) + 1);
    char *end = quoted;
    for (; *word; word++) {
        if (!strchr(plain, *word))
            *end++ = '\\';
        *end++ = *word;
    }
    words_add(command, "%.*s", (int)(end - quoted), quoted);
}

static void build_command(struct words *command, int host)
{
    words_add_all(command, shell.items);
    if (*setup->users[host]) {
        words_add(command, "-l");
        words_add(command, "%s", setup->users[host]);
    }
    words_add(command, "%s", setup->names[host]);
    SCOPED char *program = format_string("%s/bin/mpirun", setup->prefix);
    add_quoted(command, program);
    relay_add_arguments(command, host, switchboard_contact(board));
}

// The secret goes to the command's input, which nobody else can see. What a login prints is dropped.
static bool run_with_secret(struct process *process, char *const *command)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return false;
    relay_write_secret(ends[1]);
    close(ends[1]);
    struct recipe recipe = {.program = command[0],
                            .argv = command,
                            .environment = environ,
                            .streams = {ends[0], null_device(), STDERR_FILENO}};
    bool started = process_start(process, &recipe);
    close(ends[0]);
    return started;
}

static status start_relay(struct branch *branch)
{
    if (setup->names[branch->first][0] == '-')
        return fail(MPI_ERR_ARG, "a host's name cannot start with a dash");
    struct words command = {0};
    build_command(&command, branch->first);
    status result = OK;
    if (!run_with_secret(&branch->process, command.items))
        result = fail(MPI_ERR_OTHER, "cannot run %s: %s", remote_command_name(), describe_errno());
    words_free(&command);
    return result;
}

static status start_relays(void)
{
    TRY(choose_shell());
    TRY(listen_for_relays());
    for (int i = 0; i < branch_count; i++)
        TRY(start_relay(&branches[i]));
    return OK;
}

void remote_launch(const struct setup *given, struct branch *first, int count)
{
    static struct trigger deadline = {.run = time_out};
    setup = given;
    branches = first;
    branch_count = count;
    status result = start_relays();
    if (result)
        lose_awaited(status_message(result));
    else
        trigger_after(&deadline, (double)settings.launch_timeout);
}
