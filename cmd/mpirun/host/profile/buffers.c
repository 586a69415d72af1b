#include "mpirun/host/profile/buffers.h"

#include "base/clock.h"
#include "base/memory.h"
#include "mpirun/host/profile/account.h"
#include "mpirun/host/shared.h"

#include <sys/mman.h>

static const double SECONDS_BETWEEN_TRACE_ROUNDS = 0.01;
static const double SECONDS_WHILE_HELD_BACK = 0.001;

// Both by local rank.
static struct account **accounts; // of the rank's latest program, or NULL
static int64_t *trace_bytes;

static struct list ended_accounts = EMPTY_LIST(ended_accounts);
static struct trigger *all_sent; // NULL until profile_buffers_close
static int64_t epoch;            // by this host's clock_now

// A different rank goes first each time, since mpirun may not keep up with all of them.
static void keep_up_with_ranks(struct trigger *trigger)
{
    static int first;
    first = (first + 1) % host.rank_count;
    for (int i = 0; i < host.rank_count; i++) {
        struct account *account = accounts[(first + i) % host.rank_count];
        if (account)
            trace_keep_up(account);
    }
    trigger_after(trigger, SECONDS_BETWEEN_TRACE_ROUNDS);
}

// The epoch comes from the clock of day, so hosts agree as well as their clocks do. It is clamped so that no
// host seems to start before mpirun.
static void start_accounts(void)
{
    static struct trigger next_round = {.run = keep_up_with_ranks};
    accounts = allocate_zeroed((size_t)host.rank_count, sizeof(struct account *));
    trace_bytes = allocate_zeroed((size_t)host.rank_count, sizeof *trace_bytes);
    epoch = clock_now() - larger(clock_of_day() - host.launch.facts.epoch, 0);
    if (host.launch.facts.trace_share)
        trigger_after(&next_round, SECONDS_BETWEEN_TRACE_ROUNDS);
}

// Ends the calls that the program never returned from, and returns their sites.
static json_t *end_open_calls(struct account *account)
{
    struct profile_buffer *profile = account->profile;
    json_t *sites = json_array();
    for (int i = 0; i < OPEN_CALLS_MAX; i++) {
        struct trace_slice call = profile->open_calls[i];
        if (!call.began)
            continue;
        call.ended = profile->ended;
        call.kind = SLICE_UNFINISHED;
        profile_add_call(profile, &call, 0);
        json_array_append_new(sites, json_integer((json_int_t)site_name_of(account, call.site)->key));
    }
    // A rank that ended outside MPI gets an empty busy spell, so that its periods reach to its end.
    if (!profile->busy_since)
        profile->busy_since = profile->ended;
    profile_end_busy_spell(profile, profile->ended);
    return sites;
}

static void free_account(struct account *account)
{
    munmap(account->profile, sizeof *account->profile);
    backlog_close(&account->backlog);
    free(account->names);
    free(account);
}

// Traces go a fragment at a time, and no faster than mpirun writes, so a long one is never in memory.
static void send_traces(struct trigger *trigger)
{
    if (list_is_empty(&ended_accounts)) {
        if (all_sent)
            all_sent->run(all_sent);
        return;
    }
    struct account *oldest = container_of(ended_accounts.next, struct account, link);
    if (!host_is_held_back() && !trace_send_more(oldest)) {
        list_remove(&oldest->link);
        free_account(oldest);
    }
    trigger_after(trigger, host_is_held_back() ? SECONDS_WHILE_HELD_BACK : 0);
}

static struct trigger sender = {.run = send_traces};

static void close_account(struct account *account)
{
    struct profile_buffer *profile = account->profile;
    bool is_traced = profile->began && host.launch.facts.trace_share;
    if (is_traced)
        trace_keep_up(account);
    if (profile->began) {
        if (!profile->ended)
            profile->ended = account->gone_at;
        json_auto_t *unfinished = end_open_calls(account);
        if (host.launch.facts.is_profiled)
            tally_send(account, unfinished);
    }
    if (is_traced) {
        list_append(&ended_accounts, &account->link);
        trigger_after(&sender, 0);
    } else {
        free_account(account);
    }
}

int profile_buffers_open(const struct rank *rank, uint32_t job_id)
{
    if (!host.launch.facts.is_profiled && !host.launch.facts.trace_share)
        return -1;
    if (!accounts)
        start_accounts();
    int index = (int)(rank - host.ranks), descriptor;
    profile_buffers_note_end(rank);
    if (accounts[index])
        close_account(accounts[index]);
    struct account account = {.profile = shared_memory_new(sizeof *account.profile, &descriptor),
                              .rank = rank->number,
                              .job_id = job_id,
                              .names = allocate_zeroed(SITES_MAX, sizeof(struct site_name *)),
                              .backlog.file = -1,
                              .trace_bytes = &trace_bytes[index]};
    account.profile->epoch = epoch;
    account.profile->is_traced = host.launch.facts.trace_share > 0;
    accounts[index] = duplicate(&account, sizeof account);
    return descriptor;
}

void profile_buffers_note_end(const struct rank *rank)
{
    struct account *account = accounts ? accounts[rank - host.ranks] : NULL;
    if (account && !account->gone_at)
        account->gone_at = clock_now();
}

void profile_buffers_close(struct trigger *sent)
{
    for (int i = 0; i < host.rank_count; i++)
        profile_buffers_note_end(&host.ranks[i]);
    for (int i = 0; accounts && i < host.rank_count; i++) {
        if (accounts[i])
            close_account(accounts[i]);
        accounts[i] = NULL;
    }
    if (list_is_empty(&ended_accounts))
        sent->run(sent);
    else
        all_sent = sent;
}
