// Turns a profile buffer into a rank's fragment of the page. profile_page/model.js reads it, and does all the
// adding up.
#include "base/memory.h"
#include "mpirun/host/host.h"
#include "mpirun/host/profile/account.h"
#include "mpirun/text.h"

#include <inttypes.h>

// A page has about this many cells of the rank-to-rank map at most. A rank with more partners than its share
// gives them in runs of 2, 4, 8 or more.
enum { MAP_CELLS = 150000, CELLS_FOR_ANY_RANK = 32 };

#define NUMBERS(...) json_numbers((const int64_t[]){__VA_ARGS__}, LENGTH(((int64_t[]){__VA_ARGS__})))

static json_t *json_numbers(const int64_t *numbers, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_integer(numbers[i]));
    return array;
}

static void add_sites(struct account *account, json_t *fragment)
{
    json_t *sites = json_array(), *new_names = json_array();
    for (uint32_t i = 0; i < smaller(account->profile->site_count, SITES_MAX); i++) {
        const struct site *site = &account->profile->sites[i];
        if (!site->calls)
            continue;
        struct site_name *name = site_name_of(account, i);
        json_array_append_new(
            sites, NUMBERS((int64_t)name->key, site->calls, site->time, site->longest, site->bytes));
        if (!name->is_in_the_page)
            json_array_append_new(new_names, json_pack("[IO]", (json_int_t)name->key, name->parts));
        name->is_in_the_page = true;
    }
    json_object_set_new(fragment, "sites", sites);
    json_object_set_new(fragment, "names", new_names);
}

static void add_stacks(struct account *account, json_t *fragment)
{
    enum { SHARES = 500 }; // a stack with under 1/SHARES of the time in MPI is left out
    const struct profile_buffer *profile = account->profile;
    json_t *stacks = json_array(), *new_names = json_array();
    for (uint32_t i = 0; i < smaller(profile->stack_count, STACKS_MAX); i++) {
        const struct sampled_stack *stack = &profile->stacks[i];
        if (stack->time < profile->busy / SHARES)
            continue;
        uint64_t key;
        json_t *frames = stack_name_of(&stack->backtrace, &key);
        json_array_append_new(
            stacks, NUMBERS((int64_t)site_name_of(account, stack->site)->key, (int64_t)key, stack->time));
        if (frames)
            json_array_append_new(new_names, json_pack("[Io]", (json_int_t)key, frames));
    }
    json_object_set_new(fragment, "stacks", stacks);
    json_object_set_new(fragment, "frames", new_names);
}

static json_t *list_teams(const struct profile_buffer *profile)
{
    json_t *teams = json_array();
    for (uint32_t i = 1; i < smaller(profile->team_count, TEAMS_MAX); i++) {
        const struct profiled_comm *team = &profile->teams[i];
        json_t *row = NUMBERS(team->size, team->calls, team->time, team->bytes, team->waited);
        json_array_append_new(row, json_printable(format_string("%" PRIx64, team->members), false));
        json_array_append_new(
            row, json_printable(format_string("%.*s", (int)sizeof team->name, team->name), false));
        json_array_append_new(teams, row);
    }
    return teams;
}

static json_t *list_sizes(const struct profile_buffer *profile)
{
    json_t *sizes = json_array();
    for (int kind = 0; kind < DATA_KINDS; kind++)
        for (int bits = 0; bits < SIZE_CLASSES; bits++)
            if (profile->sizes[kind][bits].count)
                json_array_append_new(sizes, NUMBERS(kind, bits, profile->sizes[kind][bits].count,
                                                     profile->sizes[kind][bits].bytes));
    return sizes;
}

static int by_process(const void *first, const void *second)
{
    process_id a = ((const struct partner *)first)->process, b = ((const struct partner *)second)->process;
    return (a > b) - (a < b);
}

// Merges each run of `width` ranks, a power of two, into its first. Returns how many rows are left.
static int merge_partners(struct partner *partners, int count, uint64_t width)
{
    int kept = 0;
    for (int i = 0; i < count; i++) {
        struct partner next = partners[i];
        next.process &= ~(width - 1);
        if (kept == 0 || partners[kept - 1].process != next.process)
            partners[kept++] = (struct partner){.process = next.process};
        partners[kept - 1].messages += next.messages;
        partners[kept - 1].bytes += next.bytes;
        partners[kept - 1].waited += next.waited;
    }
    return kept;
}

static void add_partners(const struct account *account, json_t *fragment)
{
    const struct profile_buffer *profile = account->profile;
    int count = (int)smaller(larger(profile->partner_count, 1), PARTNERS_MAX) - 1;
    SCOPED struct partner *partners = duplicate(profile->partners + 1, (size_t)count * sizeof *partners);
    qsort(partners, (size_t)count, sizeof *partners, by_process);
    int size = host.launch.facts.rank_count;
    int64_t width = 1;
    while (count > larger(MAP_CELLS / size, CELLS_FOR_ANY_RANK) && width < size)
        count = merge_partners(partners, count, (uint64_t)(width *= 2));

    json_t *rows = json_array();
    for (const struct partner *each = partners; each < partners + count; each++) {
        json_t *row = NUMBERS(process_rank(each->process), each->messages, each->bytes, each->waited);
        if (process_job(each->process) != account->job_id)
            json_array_append_new(row, json_integer(process_job(each->process)));
        json_array_append_new(rows, row);
    }
    json_object_set_new(fragment, "partners", rows);
    json_object_set_new(fragment, "width", json_integer(width));
}

// Adds the time in MPI during each period, in per cent.
static void add_periods(const struct profile_buffer *profile, json_t *fragment)
{
    int64_t period = INT64_C(1) << profile->period_shift, shares[PERIODS];
    for (int i = 0; i < PERIODS; i++)
        shares[i] = (int64_t)(100.0 * (double)profile->busy_by_period[i] / (double)period + 0.5);
    json_object_set_new(fragment, "period", json_integer(period));
    json_object_set_new(fragment, "periods", json_numbers(shares, PERIODS));
}

void tally_send(struct account *account, json_t *unfinished)
{
    const struct profile_buffer *profile = account->profile;
    json_auto_t *fragment =
        json_pack("{ss sI sI si so sI sI sI sO so so}", "kind", "rank", "launch",
                  (json_int_t)host.launch.facts.job_id, "job", (json_int_t)account->job_id, "rank",
                  account->rank, "host", json_printable(duplicate_string(host.name), false), "began",
                  (json_int_t)(profile->began - profile->epoch), "ended",
                  (json_int_t)(profile->ended - profile->epoch), "busy", (json_int_t)profile->busy,
                  "unfinished", unfinished, "teams", list_teams(profile), "sizes", list_sizes(profile));
    json_object_set_new(fragment, "oversubscribed", json_boolean(profile->oversubscribed));
    int64_t last_pause = profile->paused_since ? larger(profile->ended - profile->paused_since, 0) : 0;
    json_object_set_new(fragment, "paused", json_integer(profile->paused + last_pause));
    add_sites(account, fragment);
    add_stacks(account, fragment);
    add_partners(account, fragment);
    add_periods(profile, fragment);
    SCOPED char *text = json_dumps(fragment, JSON_COMPACT);
    if (text)
        host_report(PACKET_PROFILE, 0, "%s", text);
}
