// Teams and active sets, which are communicators, and contexts, which only say how PEs are numbered.
// A handle is an index, so that rubbish cannot fault.
#include "base/memory.h"
#include "coll/coll.h"
#include "comm/create.h"
#include "shmem/state.h"
#include "transport/fabric.h"

static struct {
    struct map active_sets; // their communicators, by seed
    uintptr_t last_team, last_context;
} made;

// Handles are given out round-robin, so that a stale one stays invalid for long. 0 if none is free.
static uintptr_t take_handle(struct shmem_team **table, uintptr_t *last, struct shmem_team *team)
{
    for (int tries = 1; tries < HANDLES_MAX; tries++) {
        *last = *last % (HANDLES_MAX - 1) + 1;
        if (!table[*last]) {
            table[*last] = team;
            return *last;
        }
    }
    return 0;
}

// Takes the group's handle. This needs no message, since all members work out the same seed.
static struct comm *comm_for(struct group *group, uint64_t seed, const char *name)
{
    struct comm *comm = comm_new(group, NULL, hash_mix(seed, group_hash(group)));
    if (name)
        snprintf(comm->name, sizeof comm->name, "%s", name);
    else
        snprintf(comm->name, sizeof comm->name, "the %d PEs from %d to %d", comm->size, world_pe(comm, 0),
                 world_pe(comm, comm->size - 1));
    object_drop_handle(&group->object);
    return comm;
}

static struct shmem_team *add_team(struct comm *comm)
{
    struct shmem_team *team = allocate_zeroed(1, sizeof *team);
    team->comm = comm;
    team->handle = (shmem_team_t)take_handle(shmem.teams, &made.last_team, team);
    if (!team->handle)
        refuse("a PE can have %d teams at a time; destroy some", HANDLES_MAX - 1);
    return team;
}

void teams_start(void)
{
    shmem.teams = allocate_zeroed(HANDLES_MAX, sizeof(struct shmem_team *));
    shmem.contexts = allocate_zeroed(HANDLES_MAX, sizeof(struct shmem_team *));
    SCOPED process_id *neighbours = allocate_zeroed((size_t)job.local_size, sizeof *neighbours);
    int count = 0;
    for (int i = 0; i < job.local_size; i++)
        if (fabric_shares_memory(process_in_job(job.id, job.local_ranks[i])))
            neighbours[count++] = process_in_job(job.id, job.local_ranks[i]);
    uint64_t seed = hash_text(job.id, "OpenSHMEM");
    shmem.world = comm_for(group_new_range(process_in_job(job.id, 0), 1, job.size), seed, "SHMEM_TEAM_WORLD");
    shmem.host = comm_for(group_new(neighbours, count), seed + 1, "SHMEM_TEAM_SHARED");
    shmem.all_mapped = count == job.size;
    take_handle(shmem.contexts, &made.last_context, add_team(shmem.world));
    add_team(shmem.host);
}

static void remove_team(struct shmem_team *team)
{
    for (int i = 0; team->context_count > 0; i++) {
        if (shmem.contexts[i] == team) {
            shmem.contexts[i] = NULL;
            team->context_count--;
        }
    }
    shmem.teams[(uintptr_t)team->handle] = NULL;
    comm_free(team->comm);
    free(team);
}

// The predefined teams stay, since programs ask for their PE's number after shmem_finalize.
void teams_close(void)
{
    for (size_t i = 0; i < made.active_sets.capacity; i++)
        if (made.active_sets.slots[i].value)
            comm_free(made.active_sets.slots[i].value);
    map_clear(&made.active_sets);
}

struct shmem_team *team_of(shmem_team_t handle)
{
    struct shmem_team *team = (uintptr_t)handle < HANDLES_MAX ? shmem.teams[(uintptr_t)handle] : NULL;
    if (unlikely(handle && !team))
        refuse("the team has been destroyed, or is not a team");
    return team;
}

static struct comm *comm_of_active_set(const struct participants *who)
{
    int64_t stride = (unsigned)who->log_stride < 31 ? 1 << who->log_stride : 0, place = job.rank - who->start;
    if (who->start < 0 || !stride || who->size < 1 || who->start + (who->size - 1) * stride >= job.size)
        refuse("PE_start %d, logPE_stride %d and PE_size %d do not fit the job's PEs 0 to %d", who->start,
               who->log_stride, who->size, job.size - 1);
    if (place < 0 || place % stride != 0 || place / stride >= who->size)
        refuse("PE %d is not in the active set of PE_start %d, logPE_stride %d and PE_size %d", job.rank,
               who->start, who->log_stride, who->size);
    // Threads may call at once on one set, each with a work array of its own.
    const struct segment *segment =
        shmem.thread_level == SHMEM_THREAD_MULTIPLE ? segment_of(who->sync, 1) : NULL;
    if (!segment && who->size == job.size)
        return shmem.world;
    uint64_t seed = hash_mix(hash_mix(shmem.world->context, (uint64_t)who->start << 32 | (uint64_t)who->size),
                             who->size > 1 ? (uint64_t)stride : 1);
    if (segment)
        seed = hash_mix(hash_mix(seed, (uint64_t)(segment - shmem.segments)),
                        (uint64_t)((const char *)who->sync - segment->base));
    if (!map_get(&made.active_sets, seed))
        map_put(&made.active_sets, seed,
                comm_for(group_new_range(process_in_job(job.id, who->start), (int)stride, who->size), seed,
                         NULL));
    return map_get(&made.active_sets, seed);
}

struct comm *comm_of_participants(const struct participants *who)
{
    if (who->is_active_set)
        return comm_of_active_set(who);
    const struct shmem_team *team = team_of(who->team);
    return team ? team->comm : NULL;
}

// ---- Questions

int dunlin_shmem_my_pe(struct entry entry, shmem_team_t handle)
{
    if (handle == SHMEM_TEAM_WORLD && shmem.stage != SHMEM_UNUSED)
        return job.rank;
    ENTER(entry);
    const struct shmem_team *team = team_of(handle);
    return team ? team->comm->rank : -1;
}

int dunlin_shmem_n_pes(struct entry entry, shmem_team_t handle)
{
    if (handle == SHMEM_TEAM_WORLD && shmem.stage != SHMEM_UNUSED)
        return job.size;
    ENTER(entry);
    const struct shmem_team *team = team_of(handle);
    return team ? team->comm->size : -1;
}

int dunlin_shmem_get_config(struct entry entry, shmem_team_t handle, long mask, shmem_team_config_t *config)
{
    ENTER(entry);
    const struct shmem_team *team = team_of(handle);
    if (!team || (mask && !config))
        return -1;
    if (mask & SHMEM_TEAM_NUM_CONTEXTS)
        config->num_contexts = team->contexts_wanted;
    return 0;
}

int dunlin_shmem_translate_pe(struct entry entry, shmem_team_t from, int pe, shmem_team_t to)
{
    ENTER(entry);
    const struct shmem_team *source = team_of(from), *target = team_of(to);
    if (!source || !target || pe < 0 || pe >= source->comm->size)
        return -1;
    int translated = group_rank_of(target->comm->group, group_process(source->comm->group, pe));
    return translated == MPI_UNDEFINED ? -1 : translated;
}

// ---- Splitting

static void split_off(struct comm *parent, int start, int stride, int size, struct new_team wanted)
{
    uint64_t seed = comm_next_seed(parent);
    int place = parent->rank - start;
    if (place % stride != 0 || place / stride < 0 || place / stride >= size)
        return;
    SCOPED process_id *members = allocate_zeroed((size_t)size, sizeof *members);
    for (int i = 0; i < size; i++)
        members[i] = group_process(parent->group, start + i * stride);
    struct shmem_team *team = add_team(comm_for(group_new(members, size), seed, NULL));
    if (wanted.config && wanted.mask & SHMEM_TEAM_NUM_CONTEXTS)
        team->contexts_wanted = wanted.config->num_contexts;
    *wanted.handle = team->handle;
}

int dunlin_shmem_split_strided(struct entry entry, shmem_team_t handle, int start, int stride, int size,
                               struct new_team wanted)
{
    ENTER(entry);
    const struct shmem_team *parent = team_of(handle);
    *wanted.handle = SHMEM_TEAM_INVALID;
    stride = size == 1 ? 1 : stride;
    int64_t last = start + ((int64_t)size - 1) * stride;
    if (!parent || size < 1 || stride == 0 || smaller(start, last) < 0 ||
        larger(start, last) >= parent->comm->size)
        return -1;
    scope_record_all(&scope, parent->comm, 0);
    split_off(parent->comm, start, stride, size, wanted);
    must(coll_barrier(parent->comm));
    return 0;
}

int dunlin_shmem_split_2d(struct entry entry, shmem_team_t handle, int width, struct new_team row,
                          struct new_team column)
{
    ENTER(entry);
    const struct shmem_team *parent = team_of(handle);
    *row.handle = *column.handle = SHMEM_TEAM_INVALID;
    if (!parent || width < 1)
        return -1;
    struct comm *comm = parent->comm;
    scope_record_all(&scope, comm, 0);
    width = (int)smaller(width, comm->size);
    int x = comm->rank % width, row_start = comm->rank - x;
    split_off(comm, row_start, 1, (int)smaller(width, comm->size - row_start), row);
    split_off(comm, x, width, (comm->size - x + width - 1) / width, column);
    must(coll_barrier(comm));
    return 0;
}

void dunlin_shmem_team_destroy(struct entry entry, shmem_team_t handle)
{
    ENTER(entry);
    if (handle == SHMEM_TEAM_WORLD || handle == SHMEM_TEAM_SHARED)
        refuse("a predefined team cannot be destroyed");
    struct shmem_team *team = team_of(handle);
    if (team && team->context_count > 0)
        complete_accesses();
    if (team)
        remove_team(team);
}

// ---- Contexts

int dunlin_shmem_context_create(struct entry entry, shmem_team_t handle, shmem_ctx_t *context)
{
    ENTER(entry);
    struct shmem_team *team = team_of(handle);
    *context = (shmem_ctx_t)(team ? take_handle(shmem.contexts, &made.last_context, team) : 0);
    if (!*context)
        return -1;
    team->context_count++;
    return 0;
}

void dunlin_shmem_context_destroy(struct entry entry, shmem_ctx_t context)
{
    ENTER(entry);
    if (context == SHMEM_CTX_DEFAULT)
        refuse("SHMEM_CTX_DEFAULT cannot be destroyed");
    if (!context)
        return;
    complete_accesses();
    team_of_context(context)->context_count--;
    shmem.contexts[(uintptr_t)context] = NULL;
}

int dunlin_shmem_context_get_team(struct entry entry, shmem_ctx_t context, shmem_team_t *handle)
{
    ENTER(entry);
    *handle = context ? team_of_context(context)->handle : SHMEM_TEAM_INVALID;
    return context ? 0 : -1;
}

struct shmem_team *team_of_context(shmem_ctx_t context)
{
    struct shmem_team *team = (uintptr_t)context < HANDLES_MAX ? shmem.contexts[(uintptr_t)context] : NULL;
    if (!team)
        refuse("the context %s",
               context ? "has been destroyed, or is not a context" : "is SHMEM_CTX_INVALID");
    return team;
}
