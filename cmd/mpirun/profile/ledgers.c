#include "mpirun/profile/ledgers.h"

#include "base/clock.h"
#include "base/memory.h"
#include "mpirun/host/shared.h"
#include "mpirun/profile/account.h"

#include <sys/mman.h>

static const double SECONDS_BETWEEN_TRACE_ROUNDS = 0.01;

static struct account *accounts; // by local rank
static int64_t epoch;            // by this host's clock_now

// The ranks take turns, since mpirun may not keep up with all of them.
static void send_traces(struct trigger *trigger)
{
    static int turn;
    for (int i = 0; i < host.rank_count && !host_is_held_back(); i++) {
        turn = (turn + 1) % host.rank_count;
        if (accounts[turn].ledger)
            trace_send(&accounts[turn]);
    }
    trigger_after(trigger, SECONDS_BETWEEN_TRACE_ROUNDS);
}

// Hosts agree as well as their clocks of day do, but none may seem to start before mpirun.
static void start_accounts(void)
{
    static struct trigger next_round = {.run = send_traces};
    accounts = allocate_zeroed((size_t)host.rank_count, sizeof *accounts);
    epoch = clock_now() - larger(clock_of_day() - host.launch.facts.epoch, 0);
    if (host.launch.facts.trace_share)
        trigger_after(&next_round, SECONDS_BETWEEN_TRACE_ROUNDS);
}

// Returns their sites.
static json_t *end_open_calls(struct account *account)
{
    struct ledger *ledger = account->ledger;
    json_t *sites = json_array();
    for (int i = 0; i < OPEN_CALLS_MAX; i++) {
        struct slice call = ledger->open_calls[i];
        if (!call.began)
            continue;
        call.ended = ledger->ended;
        call.kind = SLICE_UNFINISHED;
        ledger_add_call(ledger, &call, 0);
        json_array_append_new(sites, json_integer((json_int_t)site_name_of(account, call.site)->key));
    }
    // Also if it was computing, so that the periods reach to the end.
    if (!ledger->busy_since)
        ledger->busy_since = ledger->ended;
    ledger_end_busy_spell(ledger, ledger->ended);
    return sites;
}

static void close_account(struct account *account)
{
    struct ledger *ledger = account->ledger;
    if (!ledger)
        return;
    if (ledger->began) {
        if (!ledger->ended)
            ledger->ended = account->gone_at;
        if (host.launch.facts.trace_share)
            trace_send(account);
        json_auto_t *unfinished = end_open_calls(account);
        if (host.launch.facts.is_profiled)
            tally_send(account, unfinished);
        if (host.launch.facts.trace_share)
            trace_finish(account);
    }
    munmap(ledger, sizeof *ledger);
    free(account->names);
    account->ledger = NULL;
}

int ledgers_open(const struct rank *rank, uint32_t job_id)
{
    if (!host.launch.facts.is_profiled && !host.launch.facts.trace_share)
        return -1;
    if (!accounts)
        start_accounts();
    struct account *account = &accounts[rank - host.ranks];
    ledgers_note_end(rank);
    close_account(account);
    int descriptor;
    *account = (struct account){.ledger = shared_memory_new(sizeof *account->ledger, &descriptor),
                                .rank = rank->number,
                                .job_id = job_id,
                                .names = allocate_zeroed(SITES_MAX, sizeof(struct site_name *)),
                                .trace_bytes = account->trace_bytes};
    account->ledger->epoch = epoch;
    account->ledger->is_traced = host.launch.facts.trace_share > 0;
    return descriptor;
}

void ledgers_note_end(const struct rank *rank)
{
    if (accounts && !accounts[rank - host.ranks].gone_at)
        accounts[rank - host.ranks].gone_at = clock_now();
}

void ledgers_close(void)
{
    for (int i = 0; i < host.rank_count; i++)
        ledgers_note_end(&host.ranks[i]);
    for (int i = 0; accounts && i < host.rank_count; i++)
        close_account(&accounts[i]);
}
