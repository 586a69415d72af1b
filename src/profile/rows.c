#include "profile/rows.h"

#include "base/clock.h"
#include "engine/backtrace.h"
#include "engine/engine.h"
#include "engine/python.h"

// The last rows are reserved for calls with no recorded location, which need one row for each MPI function.
enum { PLACED_SITES_MAX = SITES_MAX - 768 };

// From keys to rows of the profile buffer.
static struct {
    struct map sites, stacks, partners, teams;
} indexes;

static struct site *add_site(uint64_t key, uintptr_t caller, const char *script_line)
{
    struct profile_buffer *profile = job.profile;
    struct site *site = &profile->sites[profile->site_count];
    snprintf(site->call, sizeof site->call, "%s", current_call.name);
    snprintf(site->script_line, sizeof site->script_line, "%s", script_line);
    // A return address belongs to the line after the call.
    const char *path = caller ? code_file_of(caller - 1, &site->address) : NULL;
    site->file = path ? paths_store(profile->files, sizeof profile->files, path) : 0;
    profile->site_count++;
    map_put(&indexes.sites, key, site);
    return site;
}

static NOINLINE struct site *site_without_place(void)
{
    uint64_t key = hash_text(0, current_call.name);
    struct site *site = map_get(&indexes.sites, key);
    return site ? site : add_site(key, 0, "");
}

uint16_t site_row(void)
{
    uintptr_t caller = (uintptr_t)current_call.return_address;
    char line[SCRIPT_LINE_BYTES];
    python_line(line);
    uint64_t key = hash_text(hash_mix(caller, (uintptr_t)current_call.name), line);
    struct site *site = map_get(&indexes.sites, key);
    if (unlikely(!site))
        site =
            job.profile->site_count < PLACED_SITES_MAX ? add_site(key, caller, line) : site_without_place();
    return (uint16_t)(site - job.profile->sites);
}

// Unwinding takes some microseconds, which is under a hundredth of the time between samples.
void sample_stack(uint16_t site, int64_t time)
{
    static int64_t unsampled[SITES_MAX];
    if (likely((unsampled[site] += time) < MILLISECOND))
        return;
    struct profile_buffer *profile = job.profile;
    uint64_t key = hash_mix(backtrace_hash(), site);
    struct sampled_stack *stack = map_get(&indexes.stacks, key);
    if (!stack && profile->stack_count < STACKS_MAX) {
        stack = &profile->stacks[profile->stack_count];
        stack->site = site;
        backtrace_record_caller(&stack->backtrace);
        profile->stack_count++;
        map_put(&indexes.stacks, key, stack);
    }
    if (stack)
        stack->time += unsampled[site];
    unsampled[site] = 0;
}

uint16_t partner_row(const struct comm *comm, int rank)
{
    if (!comm || rank < 0 || rank >= comm->peer_count)
        return 0;
    struct profile_buffer *profile = job.profile;
    process_id process = group_process(comm->remote, rank);
    struct partner *partner = map_get(&indexes.partners, process);
    if (unlikely(!partner)) {
        if (profile->partner_count == PARTNERS_MAX)
            return 0;
        partner = &profile->partners[profile->partner_count++];
        partner->process = process;
        map_put(&indexes.partners, process, partner);
    }
    return (uint16_t)(partner - profile->partners);
}

static NOINLINE uint16_t find_team(const struct comm *comm)
{
    struct profile_buffer *profile = job.profile;
    uint64_t members = group_hash(comm->group) + (comm_is_inter(comm) ? group_hash(comm->remote) : 0);
    uint64_t key = hash_text(members, comm->name);
    struct profiled_comm *team = map_get(&indexes.teams, key);
    if (!team) {
        if (profile->team_count == TEAMS_MAX)
            return 0;
        team = &profile->teams[profile->team_count++];
        team->members = members;
        team->size = comm->size + (comm_is_inter(comm) ? comm->peer_count : 0);
        memcpy(team->name, comm->name, sizeof team->name);
        map_put(&indexes.teams, key, team);
    }
    return (uint16_t)(team - profile->teams);
}

// Hashing the members takes as long as there are many, so the answer is kept until the name changes.
uint16_t team_row(const struct comm *comm)
{
    static struct known {
        const struct comm *comm;
        uint64_t context;
        uint16_t row;
    } recent[256];
    struct known *known = &recent[comm->object.id % LENGTH(recent)];
    if (known->comm != comm || known->context != comm->context ||
        (known->row && strcmp(job.profile->teams[known->row].name, comm->name) != 0))
        *known = (struct known){comm, comm->context, find_team(comm)};
    return known->row;
}
