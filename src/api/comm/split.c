// Splitting communicators, by the program's colours or by hardware.
#include "api/calls.h"
#include "api/comm/communicators.h"
#include "api/comm/split_rule.h"
#include "api/env/init.h"
#include "base/memory.h"
#include "coll/by_host.h"
#include "coll/coll.h"
#include "comm/hardware.h"

// Up to this many ranks, one allgather is quicker than the search for a rule in split_rule.h.
enum { GATHERED_RANKS_MAX = 64 };

// A rank's entry in the allgather: the low half of its colour above its key, and then the high half. A
// program's own colours need only the first word.
struct split_entry {
    uint64_t words[2];
    int length;
};

// Keys are signed, and words are not. Flipping the sign bit makes the two orders agree.
static struct split_entry entry_for(uint64_t colour, int key, int length)
{
    return (struct split_entry){{colour << 32 | ((uint32_t)key ^ 1U << 31), colour >> 32}, length};
}

static bool has_same_colour(const uint64_t *words, const struct split_entry *mine)
{
    return words[0] >> 32 == mine->words[0] >> 32 && (mine->length == 1 || words[1] == mine->words[1]);
}

static int compare_words(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

// Keys are nearly always in ascending or descending order already.
static void sort_words(uint64_t *words, int count)
{
    int rises = 0;
    for (int i = 1; i < count; i++)
        rises += words[i] > words[i - 1];
    for (int i = 0; rises == 0 && i < count / 2; i++) {
        uint64_t low = words[i];
        words[i] = words[count - 1 - i];
        words[count - 1 - i] = low;
    }
    if (rises > 0 && rises < count - 1)
        qsort(words, (size_t)count, sizeof *words, compare_words);
}

// The ranks of this colour, in the order of their keys. On an intercommunicator, they are of the other side.
static status gather_colour(struct comm *comm, const struct split_entry *mine, bool wanted,
                            struct group **group)
{
    size_t bytes = (size_t)mine->length * sizeof(uint64_t);
    SCOPED uint64_t *words = allocate((size_t)comm->peer_count * bytes);
    TRY(coll_allgather(mine->words, (int64_t)bytes, words, comm));
    // The array is reused: first for each member's key and rank, and after the sort for its process.
    int count = 0;
    for (int rank = 0; wanted && rank < comm->peer_count; rank++) {
        const uint64_t *entry = &words[(size_t)rank * (size_t)mine->length];
        if (has_same_colour(entry, mine))
            words[count++] = entry[0] << 32 | (uint32_t)rank;
    }
    sort_words(words, count);
    for (int i = 0; i < count; i++)
        words[i] = group_process(comm->remote, (int)(uint32_t)words[i]);
    *group = group_new(words, count);
    return OK;
}

static status split(struct comm *comm, uint64_t colour, int key, int entry_length, struct comm **newcomm)
{
    struct split_entry mine = entry_for(colour, key, entry_length);
    struct group *peers = &group_empty, *local = &group_empty;
    uint64_t seed = seed_mix(comm_next_seed(comm), colour);
    status result = gather_colour(comm, &mine, colour != NO_COLOUR, &peers);
    if (!result && comm_is_inter(comm))
        result = gather_colour(comm->local, &mine, colour != NO_COLOUR, &local);
    *newcomm = NULL;
    if (!result && peers->size > 0)
        *newcomm = comm_is_inter(comm) ? comm_new(local, peers, seed) : comm_new(peers, NULL, seed);
    object_drop_handle(&peers->object);
    object_drop_handle(&local->object);
    return result;
}

status comm_split(struct comm *comm, uint64_t colour, int key, struct comm **newcomm)
{
    TRY(split(comm, colour, key, 2, newcomm));
    comm_for_program(*newcomm, comm);
    return OK;
}

static status split_by_rule_if_any(struct comm *comm, struct split_choice choice, struct comm **newcomm)
{
    if (comm->size > GATHERED_RANKS_MAX && !comm_is_inter(comm)) {
        uint64_t clues[CLUES];
        split_give_clues(choice, clues);
        TRY(coll_allreduce(clues, CLUES, TYPE_UINT64_T, OP_MAX, comm));
        struct split_rule rule = split_guess_rule(clues, comm->size, choice);
        uint32_t objections = split_objections(&rule, choice);
        TRY(coll_allreduce(&objections, 1, TYPE_UINT32_T, OP_BOR, comm));
        if (split_rule_holds(objections)) {
            *newcomm = comm_subset(comm, choice.colour < 0 ? 0 : split_size(&rule), split_rank_at, &rule);
            return OK;
        }
    }
    return split(comm, choice.colour < 0 ? NO_COLOUR : (uint64_t)choice.colour, choice.key, 1, newcomm);
}

status api_comm_split(struct comm *comm, int color, int key, struct comm **newcomm)
{
    if (color < 0 && color != MPI_UNDEFINED)
        return fail(MPI_ERR_ARG, "the colour is %d, and should be MPI_UNDEFINED or not negative", color);
    *newcomm = NULL;
    TRY(split_by_rule_if_any(comm, (struct split_choice){comm->rank, color, key}, newcomm));
    comm_for_program(*newcomm, comm);
    return OK;
}

// ---- By type

#define RESOURCE_KEY "mpi_hw_resource_type"

// A rank's colour at each level.
struct level_colours {
    uint64_t colours[HARDWARE_LEVELS];
};

static status find_colours(const struct comm *comm, struct level_colours *levels)
{
    int places[HARDWARE_LEVELS];
    TRY(hardware_locate(places));
    for (int level = 0; level < HARDWARE_LEVELS; level++)
        levels->colours[level] =
            places[level] < 0 ? NO_COLOUR : hash_mix(comm_host_id(comm), (uint64_t)places[level]);
    return OK;
}

static status colour_at(const struct comm *comm, enum hardware_level level, uint64_t *colour)
{
    struct level_colours levels = {{comm_host_id(comm)}};
    if (level != LEVEL_MACHINE && level != HARDWARE_LEVELS)
        TRY(find_colours(comm, &levels));
    *colour = level == HARDWARE_LEVELS ? NO_COLOUR : levels.colours[level];
    return OK;
}

static status guided_colour(const struct comm *comm, const struct info *info, uint64_t *colour)
{
    const char *resource = info_get(info, RESOURCE_KEY);
    if (info_is(info, RESOURCE_KEY, "mpi_shared_memory"))
        return colour_at(comm, LEVEL_MACHINE, colour);
    return colour_at(comm, resource ? hardware_level_named(resource) : HARDWARE_LEVELS, colour);
}

static status resource_colour(const struct comm *comm, const struct info *info, uint64_t *colour)
{
    const char *pset = info_get(info, "mpi_pset_name");
    process_id first = 0;
    int size = 0;
    if (!pset)
        return guided_colour(comm, info, colour);
    if (info_get(info, RESOURCE_KEY))
        return fail(MPI_ERR_INFO, "the info object may have mpi_pset_name or " RESOURCE_KEY ", but not both");
    *colour = pset_find(pset, &first, &size) ? NO_COLOUR : hash_mix(first, (uint64_t)size);
    return OK;
}

// Open MPI's own split types, which its bindings pass as OPEN_MPI_SPLIT_TYPES plus their value.
enum { OPEN_MPI_SPLIT_TYPES = 1000, OPEN_MPI_CLUSTER = OPEN_MPI_SPLIT_TYPES + 11 };
static const enum hardware_level open_mpi_levels[] = {
    LEVEL_MACHINE, LEVEL_THREAD,    LEVEL_CORE,    LEVEL_L1_CACHE, LEVEL_L2_CACHE, LEVEL_L3_CACHE,
    LEVEL_PACKAGE, LEVEL_NUMA_NODE, LEVEL_MACHINE, LEVEL_MACHINE,  LEVEL_MACHINE};

static status colour_of_type(const struct comm *comm, int type, const struct info *info, uint64_t *colour)
{
    switch (type) {
    case MPI_UNDEFINED: *colour = NO_COLOUR; return OK;
    case OPEN_MPI_CLUSTER: *colour = 0; return OK;
    case MPI_COMM_TYPE_SHARED: return colour_at(comm, LEVEL_MACHINE, colour);
    case MPI_COMM_TYPE_HW_GUIDED: return guided_colour(comm, info, colour);
    case MPI_COMM_TYPE_RESOURCE_GUIDED: return resource_colour(comm, info, colour);
    default:
        if (type >= OPEN_MPI_SPLIT_TYPES && type < OPEN_MPI_CLUSTER)
            return colour_at(comm, open_mpi_levels[type - OPEN_MPI_SPLIT_TYPES], colour);
        return fail(MPI_ERR_ARG, "%d is not a type of split", type);
    }
}

// What the ranks tell each other before a split by type. They take the maximum of each word.
struct type_survey {
    uint64_t extremes[HARDWARE_LEVELS][2]; // the highest colour, and the complement of the lowest
    uint64_t crosses_hosts;                // ranks of different hosts may have one colour
};

// Finds the largest level at which the ranks' colours differ, or HARDWARE_LEVELS. Ranks that pass
// MPI_UNDEFINED cannot know that the others split unguided, so all types take part.
static status choose_level(struct comm *comm, bool unguided, struct type_survey *survey,
                           enum hardware_level *level, uint64_t *colour)
{
    struct level_colours mine;
    if (unguided)
        TRY(find_colours(comm, &mine));
    for (int i = 0; i < HARDWARE_LEVELS; i++) {
        survey->extremes[i][0] = unguided ? mine.colours[i] : NO_COLOUR;
        survey->extremes[i][1] = ~survey->extremes[i][0];
    }
    TRY(coll_allreduce(survey, sizeof *survey / sizeof(uint64_t), TYPE_UINT64_T, OP_MAX,
                       comm_is_inter(comm) ? comm->local : comm));
    *level = unguided ? LEVEL_MACHINE : HARDWARE_LEVELS;
    while (*level < HARDWARE_LEVELS && survey->extremes[*level][0] == ~survey->extremes[*level][1])
        ++*level;
    if (*level != HARDWARE_LEVELS)
        *colour = mine.colours[*level];
    return OK;
}

static status split_each_host(struct comm *comm, uint64_t colour, int key, struct comm **newcomm)
{
    struct comm *host = comm_of_host(comm);
    status result = split(host, colour, key, 2, newcomm);
    comm_free(host);
    comm_for_program(*newcomm, comm);
    return result;
}

status api_comm_split_type(struct comm *comm, int split_type, int key, struct info *info,
                           struct comm **newcomm)
{
    uint64_t colour = NO_COLOUR;
    enum hardware_level level = HARDWARE_LEVELS;
    bool unguided = split_type == MPI_COMM_TYPE_HW_UNGUIDED;
    if (!unguided)
        TRY(colour_of_type(comm, split_type, info, &colour));
    struct type_survey survey = {.crosses_hosts =
                                     split_type == OPEN_MPI_CLUSTER || info_get(info, "mpi_pset_name")};
    TRY(choose_level(comm, unguided, &survey, &level, &colour));
    bool by_host =
        !survey.crosses_hosts && !comm_is_inter(comm) && !comm_spans_jobs(comm) && hosts_of(comm)->count > 1;
    TRY((by_host ? split_each_host : comm_split)(comm, colour, key, newcomm));
    if (*newcomm && info && level != HARDWARE_LEVELS)
        info_set(info, RESOURCE_KEY, hardware_level_name(level));
    comm_take_hints(*newcomm, info);
    if (*newcomm && split_type != MPI_COMM_TYPE_SHARED && info_get(info, RESOURCE_KEY))
        info_set((*newcomm)->hints, RESOURCE_KEY, info_get(info, RESOURCE_KEY));
    return OK;
}
