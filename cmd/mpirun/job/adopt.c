#include "mpirun/job/adopt.h"

#include "base/install.h"
#include "base/memory.h"
#include "base/text.h"
#include "boot/protocol.h"
#include "mpirun/job/ending.h"
#include "mpirun/job/root.h"
#include "mpirun/tree/merge.h"
#include "mpirun/tree/proxy.h"
#include "mpirun/tree/receipts.h"
#include "mpirun/tree/token.h"
#include "mpirun/tree/tree.h"
#include "mpirun/tree/wireup.h"

#include <signal.h>
#include <sodium/randombytes.h>
#include <string.h>
#include <unistd.h>

enum { VERSION_ARGUMENT, RANK_ARGUMENT, ADDRESS_ARGUMENT, SIZE_ARGUMENT, ARGUMENT_COUNT };
enum { ABSENT = -1 };

static struct setup setup;
static struct launch_rank *ranks;
static int size, present_count, host_count;
static uint32_t job_id; // 0 unless a rank has one already
static char program[256];
static pid_t first_rank; // the process that started this one

// Under PMI every rank is known to be in MPI_Init by now, and only the daemons are awaited.
static bool is_plain_srun(void)
{
    return getenv("SLURM_STEP_ID") && !getenv("PMI_FD") && !getenv("PMIX_RANK");
}

static int seconds_to_join(void)
{
    return (int)(is_plain_srun() ? settings.join_timeout : settings.launch_timeout);
}

static void time_out(UNUSED struct trigger *trigger)
{
    int missing = 0;
    while (ranks[missing].host != ABSENT)
        missing++;
    ending_fail(
        1, "only %d of %d ranks have joined within %d s (the setting %s), and rank %d has not. %s",
        present_count, size, seconds_to_join(), is_plain_srun() ? "join_timeout" : "launch_timeout", missing,
        is_plain_srun() ? SRUN_ADVICE
                        : "If a firewall is in the way, see the settings launch_if_include and launch_ports");
}

static struct trigger deadline = {.run = time_out};

// Under PMI, ranks connect only once all have called MPI_Init, which may take any time. So until the first
// connects there is no deadline, only this check that rank 0 lives.
static void await_first_rank(struct trigger *trigger)
{
    if (present_count > 0)
        return;
    if (kill(first_rank, 0) == 0)
        trigger_after(trigger, 1);
    else
        ending_fail(1, "rank 0 ended inside MPI_Init");
}

static void take_packet(const struct tree_packet *packet);

static void launch(void)
{
    trigger_cancel(&deadline);
    merge_init(0, host_count, take_packet);
    tree_launch_all(&setup, merge_pass_up);
    char *none[] = {NULL};
    struct launch_app app = {(char *[]){program, NULL}, none, "", "", false};
    root_launch(
        &(struct launch){
            .facts = {.job_id = job_id, .rank_count = size, .app_count = 1, .universe_size = size},
            .apps = &app,
            .ranks = ranks,
            .rankfile_cpus = none,
            .environment = none},
        host_count);
}

static bool take_presence(const struct tree_packet *packet)
{
    if (packet->kind != PACKET_PRESENT || packet->rank < 0 || packet->rank >= size ||
        ranks[packet->rank].host != ABSENT)
        return false;
    ranks[packet->rank].host = packet->host;
    job_id = packet->value ? (uint32_t)packet->value : job_id;
    if (packet->rank == packet->host && packet->bytes) {
        free(setup.names[packet->host]);
        setup.names[packet->host] = format_string("%.*s", (int)packet->bytes, packet->data);
    }
    if (present_count == 0)
        trigger_after(&deadline, seconds_to_join());
    if (++present_count == size && !ending_has_begun())
        launch();
    return true;
}

static void take_packet(const struct tree_packet *packet)
{
    if (receipts_admit(packet) && !take_presence(packet))
        root_take(packet);
}

// The host has a placeholder for a name until its first rank reports the real one.
static void add_host(int host)
{
    setup.names[host] = format_string("the host of rank %d", host);
    host_count++;
    ending_await_host(host);
}

static void on_proxy(int host, int socket)
{
    if (host > 0 && host < size && !*setup.names[host] && present_count < size && !ending_has_begun()) {
        add_host(host);
        tree_add_host(host);
    }
    branch_connect(host, socket);
}

static void on_listener_failure(const char *why)
{
    ending_fail(1, "%s", why);
}

// Rank 0 waits for mpirun's address, and passes it on to the other ranks.
static void announce_address(bool on_one_host)
{
    char address[TCP_ADDRESS_TEXT_BYTES] = NO_CONTACT;
    if (!on_one_host) {
        die_on_error(wireup_listen(size, on_proxy, on_listener_failure));
        wireup_describe(address);
    }
    dprintf(STDIN_FILENO, "%s", address);
    dup2(null_device(), STDIN_FILENO);
}

static char **empty_texts(void)
{
    char **texts = allocate_zeroed((size_t)size + 1, sizeof *texts);
    for (int i = 0; i < size; i++)
        texts[i] = "";
    return texts;
}

_Noreturn static void run_root(bool on_one_host)
{
    ranks = allocate_zeroed((size_t)size, sizeof *ranks);
    for (int i = 0; i < size; i++)
        ranks[i].host = ABSENT;
    setup = (struct setup){.host_count = size,
                           .names = empty_texts(),
                           .users = empty_texts(),
                           .settings = (char *[]){NULL},
                           .prefix = (char *)install_prefix(),
                           .first_local = true,
                           .starter = STARTED_BY_RANKS};
    randombytes_buf(setup.secret, sizeof setup.secret);
    static const struct launch_plan plain;
    tree_fork_daemon(0);
    root_start(&setup, &plain);
    add_host(0);
    tree_init(&setup, size, take_packet);
    announce_address(on_one_host);
    static struct trigger next_check = {.run = await_first_rank};
    trigger_after(&next_check, 1);
    loop_run();
}

// We are the rank's child, with whatever descriptors it had, and must keep none of its pipes open.
static void leave_parent(void)
{
    first_rank = getppid();
    SCOPED char *link = format_string("/proc/%d/exe", first_rank);
    if (readlink(link, program, sizeof program - 1) < 0)
        strcpy(program, "?");
    close_files_above(PASSED_DESCRIPTOR, -1);
    pid_t child = fork();
    if (child < 0)
        die("cannot start the daemon: %s", describe_errno());
    if (child > 0)
        _exit(0);
    setpgid(0, 0);
    process_take_charge();
}

void adopt_run(int count, char **arguments)
{
    int rank;
    proxy_check_version(count, arguments);
    if (count != ARGUMENT_COUNT || !text_to_int(arguments[SIZE_ARGUMENT], 1, INT32_MAX, &size) ||
        !text_to_int(arguments[RANK_ARGUMENT], 0, size - 1, &rank))
        die(ADOPT_OPTION " is only for Dunlin's own use");
    token_read(NULL);
    leave_parent();
    die_on_error(settings_load());
    // Slurm signals every process of a step. Ranks that catch SIGTERM to save their work still need us, and
    // we end when they do.
    loop_hold_signals();
    loop_ignore_requests_to_end();
    if (rank == 0)
        run_root(strcmp(arguments[ADDRESS_ARGUMENT], NO_CONTACT) == 0);
    proxy_serve(rank, arguments[ADDRESS_ARGUMENT], true);
}
