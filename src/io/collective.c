// Two-phase collective I/O. The file is cut into domains of one size, dealt to the aggregators in turn.
//
//   file       | domain 0 | domain 1 | domain 2 | domain 3 | domain 4 | ...
//   aggregator      A          B          A          B          A
//   round      |          0          |          1          |     2
//
// A subrequest is what one rank accesses in one domain, and is one range of that rank's packed data.
//
// The ranks synchronise once for each batch of 64 rounds. In a sparse exchange, each rank tells its
// aggregators and relays in which rounds it has subrequests for them. Within a batch, a rank waits only for
// those that it exchanges data with. No deadlock is possible, since all ranks go through the rounds in order,
// and in each round start their own transfers first, then relay, and then serve as aggregators.
#include "base/memory.h"
#include "coll/by_host.h"
#include "coll/slice.h"
#include "io/raw_access.h"
#include "io/relay.h"

enum { ROUNDS_IN_BATCH = 64, LONG_RUN_BYTES = 256 << 10, SPARSENESS = 16 };

// Relays cost a copy. They pay where connections would be many and each would carry little.
enum { UNRELAYED_RANKS_MAX = 64, RELAYED_BYTES_MAX = 64 << 10, NO_RELAY = -1 };

struct own_subrequest {
    struct subrequest subrequest;
    int64_t origin; // the domain's start, as a displacement in the view
    struct slice slice;
};

// Tells an aggregator, or a relay, in which rounds of a batch this rank has subrequests for it.
struct batch_notice {
    struct route route; // to the aggregator, or to the relay
    int32_t aggregator, relay;
    uint64_t rounds; // a bit for each
};

struct two_phase {
    struct raw_access *access;
    int64_t domain_bytes, aggregator_count;
    int *aggregators;  // their ranks
    int64_t own_index; // this rank's index in `aggregators`, or -1
    int64_t posted;    // bytes of the access that have been started
    struct aggregator aggregator;
    status error;

    // Of the batch
    struct aggregator_share {
        uint64_t rounds;
        bool is_relayed;
    } * shares;                   // this rank's, by aggregator
    struct own_subrequest *own;   // room for one round's subrequests
    struct records announcements; // the batch notices that this rank has received
};

static bool extend_pattern(struct run_pattern *pattern, int64_t start, int64_t bytes)
{
    if (pattern->count == 1)
        pattern->stride = start - pattern->start;
    bool fits = pattern->bytes == bytes && start == pattern->start + pattern->count * pattern->stride;
    pattern->count += fits;
    return fits;
}

static bool add_run(void *subject, int64_t displacement, int64_t bytes)
{
    struct own_subrequest *own = subject;
    struct subrequest *subrequest = &own->subrequest;
    struct subrequest_header *header = &subrequest->header;
    int64_t start = displacement - own->origin;
    if (header->pattern_count == 0)
        header->start = start;
    header->end = start + bytes;
    if (header->pattern_count > 0 &&
        extend_pattern(&subrequest->patterns[header->pattern_count - 1], start, bytes))
        return true;
    subrequest->patterns =
        room_for_one_more(subrequest->patterns, header->pattern_count, sizeof *subrequest->patterns);
    subrequest->patterns[header->pattern_count++] = (struct run_pattern){start, bytes, 1, 0};
    return true;
}

// The domain that holds the access's byte number `done`.
static int64_t domain_at(const struct two_phase *state, int64_t done)
{
    const struct raw_access *access = state->access;
    if (done == access->data.bytes)
        return INT64_MAX;
    return view_position(&access->file->view, access->offset + done) / state->domain_bytes;
}

static int64_t subrequest_bytes(const struct two_phase *state, int64_t done, int64_t domain)
{
    const struct raw_access *access = state->access;
    return view_bytes_before(&access->file->view, access->offset + done,
                             smaller(access->data.bytes - done, state->domain_bytes),
                             (domain + 1) * state->domain_bytes);
}

// The relay to an aggregator, or NO_RELAY. The ranks of a host divide the aggregators among themselves.
static int relay_for(const struct two_phase *state, int64_t index)
{
    struct comm *comm = state->access->file->comm;
    const struct hosts *hosts = hosts_of(comm);
    int host = host_of_rank(hosts, comm->rank);
    int relay = rank_at(hosts, host_first(hosts, host) + (int)(index % host_size(hosts, host)));
    bool is_far = host_of_rank(hosts, state->aggregators[index]) != host;
    return state->shares[index].is_relayed && is_far && relay != comm->rank ? relay : NO_RELAY;
}

static void post_subrequest(struct two_phase *state, struct own_subrequest *own, int64_t domain)
{
    const struct raw_access *access = state->access;
    const struct file *file = access->file;
    int64_t index = domain % state->aggregator_count, bytes = subrequest_bytes(state, state->posted, domain);
    own->origin = domain * state->domain_bytes - file->view.displacement;
    own->subrequest.header = (struct subrequest_header){.bytes = bytes};
    own->subrequest.patterns = NULL;
    datatype_each_run(file->view.filetype, access->offset + state->posted, bytes, add_run, own);

    int relay = relay_for(state, index);
    struct client to = relay == NO_RELAY ? (struct client){state->aggregators[index], LEG_DIRECT}
                                         : (struct client){relay, LEG_TO_RELAY};
    subrequest_start(file, &own->subrequest, to, access->writing,
                     buffer_slice(&access->data, state->posted, bytes, &own->slice));
    state->posted += bytes;
}

static void finish_subrequest(struct two_phase *state, struct subrequest *subrequest)
{
    struct raw_access *access = state->access;
    const struct transfer *data = &subrequest->data_transfer;
    keep_first_error(&state->error, subrequest_finish(access->file, subrequest));
    access->moved += access->writing ? data->buffer.bytes : data->request.status.bytes;
}

// What this rank does for others in one round.
struct duties {
    struct client *clients;
    struct relayed *relayed;
    int client_count, relayed_count;
};

static struct duties find_duties(const struct two_phase *state, int round_in_batch)
{
    const struct batch_notice *all = state->announcements.items;
    struct duties duties = {0};
    for (const struct batch_notice *one = all; one < all + state->announcements.count; one++) {
        if (!(one->rounds >> round_in_batch & 1))
            continue;
        if (one->route.to == one->relay) {
            duties.relayed = room_for_one_more(duties.relayed, duties.relayed_count, sizeof *duties.relayed);
            duties.relayed[duties.relayed_count++] =
                (struct relayed){.client = one->route.from, .aggregator = one->aggregator};
        } else {
            duties.clients = room_for_one_more(duties.clients, duties.client_count, sizeof *duties.clients);
            duties.clients[duties.client_count++] = one->relay == NO_RELAY
                                                        ? (struct client){one->route.from, LEG_DIRECT}
                                                        : (struct client){one->relay, LEG_FROM_RELAY};
        }
    }
    return duties;
}

static void run_round(struct two_phase *state, int64_t round, struct duties duties)
{
    const struct raw_access *access = state->access;
    int64_t first = round * state->aggregator_count, count = 0;
    for (int64_t domain; (domain = domain_at(state, state->posted)) < first + state->aggregator_count;)
        post_subrequest(state, &state->own[count++], domain);
    for (int i = 0; i < duties.relayed_count; i++)
        keep_first_error(&state->error, io_relay_start(access->file, &duties.relayed[i], access->writing));
    if (duties.client_count > 0)
        aggregator_serve(&state->aggregator, (first + state->own_index) * state->domain_bytes, duties.clients,
                         duties.client_count);
    for (int i = 0; i < duties.relayed_count; i++)
        keep_first_error(&state->error, io_relay_finish(access->file, &duties.relayed[i], access->writing));
    for (int64_t i = 0; i < count; i++)
        finish_subrequest(state, &state->own[i].subrequest);
    free(duties.clients);
    free(duties.relayed);
}

// Returns for how many aggregators this rank has subrequests.
static size_t find_shares(struct two_phase *state, int64_t first_round)
{
    int64_t aggregators = state->aggregator_count, end = (first_round + ROUNDS_IN_BATCH) * aggregators;
    size_t count = 0;
    memset(state->shares, 0, (size_t)aggregators * sizeof *state->shares);
    for (int64_t done = state->posted, domain, bytes; (domain = domain_at(state, done)) < end;
         done += bytes) {
        struct aggregator_share *share = &state->shares[domain % aggregators];
        if (!share->rounds) {
            share->is_relayed = state->access->file->comm->size > UNRELAYED_RANKS_MAX;
            count++;
        }
        bytes = subrequest_bytes(state, done, domain);
        share->rounds |= UINT64_C(1) << (domain / aggregators - first_round);
        share->is_relayed &= bytes <= RELAYED_BYTES_MAX;
    }
    return count;
}

static struct records announce_shares(const struct two_phase *state, size_t count)
{
    struct batch_notice *all = allocate(2 * count * sizeof *all), *next = all;
    for (int64_t i = 0; i < state->aggregator_count; i++) {
        if (!state->shares[i].rounds)
            continue;
        int aggregator = state->aggregators[i], relay = relay_for(state, i);
        *next++ = (struct batch_notice){{.to = aggregator}, aggregator, relay, state->shares[i].rounds};
        if (relay != NO_RELAY)
            *next++ = (struct batch_notice){{.to = relay}, aggregator, relay, state->shares[i].rounds};
    }
    return (struct records){all, next - all, sizeof *all};
}

static void run_batch(struct two_phase *state, int64_t first_round)
{
    size_t count = find_shares(state, first_round);
    SCOPED struct own_subrequest *own = state->own = allocate(count * sizeof *own);
    state->announcements = announce_shares(state, count);
    status error = state->error =
        file_exchange_sparse(state->access->file, STEP_ROUNDS, &state->announcements);
    for (int round = 0; !error && round < ROUNDS_IN_BATCH; round++)
        run_round(state, first_round + round, find_duties(state, round));
    free(state->announcements.items);
}

// Each host's first rank, then each host's second, and so on.
static void choose_aggregators(struct two_phase *state)
{
    struct comm *comm = state->access->file->comm;
    const struct hosts *hosts = hosts_of(comm);
    for (int64_t turn = 0, count = 0; count < state->aggregator_count; turn++) {
        int host = (int)(turn % hosts->count), level = (int)(turn / hosts->count);
        if (level >= host_size(hosts, host))
            continue;
        state->aggregators[count] = rank_at(hosts, host_first(hosts, host) + level);
        if (state->aggregators[count] == comm->rank)
            state->own_index = count;
        count++;
    }
}

// What each rank says about its access. The ranks agree on the maximum of each, so minima are negated.
enum {
    PLAN_PREFERENCE,
    PLAN_FRAGMENTED,
    PLAN_START,
    PLAN_END,
    PLAN_BYTES,
    PLAN_DOMAIN,
    PLAN_AGGREGATORS,
    PLAN_SIZE
};

static status move_in_two_phases(struct raw_access *access, const int64_t plan[PLAN_SIZE])
{
    struct file *file = access->file;
    SCOPED int *aggregators = allocate((size_t)plan[PLAN_AGGREGATORS] * sizeof *aggregators);
    SCOPED struct aggregator_share *shares = allocate((size_t)plan[PLAN_AGGREGATORS] * sizeof *shares);
    struct two_phase state = {.access = access,
                              .domain_bytes = plan[PLAN_DOMAIN],
                              .aggregator_count = plan[PLAN_AGGREGATORS],
                              .aggregators = aggregators,
                              .own_index = -1,
                              .shares = shares,
                              .aggregator = {file, access->writing, .domain_bytes = plan[PLAN_DOMAIN]}};
    choose_aggregators(&state);
    for (int64_t domain = -plan[PLAN_START] / state.domain_bytes; domain != INT64_MAX && !state.error;) {
        run_batch(&state, domain / state.aggregator_count);
        keep_first_error(&state.error, state.aggregator.error);
        int64_t negated = -domain_at(&state, state.posted);
        state.error = file_agree(file, STEP_OUTCOME, state.error, &negated, 1);
        domain = -negated;
    }
    aggregator_destroy(&state.aggregator);
    if (state.error)
        access->moved = 0;
    return state.error;
}

static void propose(const struct raw_access *access, int64_t plan[PLAN_SIZE])
{
    const struct file *file = access->file;
    int64_t bytes = access->data.bytes, start = FILE_BYTES_MAX;
    plan[PLAN_PREFERENCE] = access->writing ? file->hints.collective_write : file->hints.collective_read;
    if (!view_ascends(&file->view, access->offset, bytes))
        plan[PLAN_PREFERENCE] = DISABLED;
    plan[PLAN_FRAGMENTED] =
        view_has_more_runs(&file->view, access->offset, bytes, 1 + bytes / LONG_RUN_BYTES);
    if (bytes > 0)
        view_span(&file->view, access->offset, bytes, &start, &plan[PLAN_END]);
    plan[PLAN_START] = -start;
    plan[PLAN_BYTES] = bytes;
    plan[PLAN_DOMAIN] = file->hints.domain_bytes;
    plan[PLAN_AGGREGATORS] = file->hints.aggregators;
}

// An aggregator reads the holes between subrequests too, which does not pay if the file is mostly holes.
static bool is_worth_aggregating(const struct raw_access *access, const int64_t plan[PLAN_SIZE])
{
    int ranks = access->file->comm->size;
    if (plan[PLAN_BYTES] == 0 || plan[PLAN_PREFERENCE] != AUTOMATIC)
        return plan[PLAN_BYTES] > 0 && plan[PLAN_PREFERENCE] == ENABLED;
    bool sparse = (plan[PLAN_END] + plan[PLAN_START]) / ranks / SPARSENESS > plan[PLAN_BYTES];
    return ranks > 1 && plan[PLAN_FRAGMENTED] && (access->writing || !sparse);
}

status collective_io(struct raw_access *access, status error)
{
    int64_t plan[PLAN_SIZE] = {0};
    propose(access, plan);
    TRY(file_agree(access->file, access->writing ? STEP_WRITE : STEP_READ, error, plan, PLAN_SIZE));
    if (is_worth_aggregating(access, plan))
        return move_in_two_phases(access, plan);
    return file_agree(access->file, STEP_OUTCOME, independent_io(access), NULL, 0);
}
