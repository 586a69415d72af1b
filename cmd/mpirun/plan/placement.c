#include "mpirun/plan/placement.h"

#include "base/memory.h"
#include "base/text.h"
#include "mpirun/plan/hosts.h"
#include "mpirun/plan/ranges.h"
#include "mpirun/words.h"

#include <ctype.h>
#include <string.h>

static const struct {
    const char *name, *other_names;
} levels[LEVEL_COUNT] = {
    [LEVEL_DEFAULT] = {"default", ""},
    [LEVEL_NONE] = {"none", ""},
    [LEVEL_SLOT] = {"slot", ""},
    [LEVEL_NODE] = {"node", "board machine"},
    [LEVEL_PACKAGE] = {"package", "socket"},
    [LEVEL_NUMA] = {"numa", "numanode"},
    [LEVEL_L3] = {"l3cache", "l3"},
    [LEVEL_L2] = {"l2cache", "l2"},
    [LEVEL_L1] = {"l1cache", "l1"},
    [LEVEL_CORE] = {"core", ""},
    [LEVEL_HWTHREAD] = {"hwthread", "hwt thread"},
};

const char *level_name(enum level level)
{
    return levels[level].name;
}

static status parse_level(const char *word, enum level widest, int32_t *result, const char *where)
{
    struct nearest nearest = {.name = word};
    for (enum level level = widest; level < LEVEL_COUNT; level++) {
        if (strcasecmp(word, levels[level].name) == 0 || text_is_among(word, levels[level].other_names)) {
            *result = (int32_t)level;
            return OK;
        }
        nearest_consider(&nearest, levels[level].name);
        nearest_consider(&nearest, levels[level].other_names);
    }
    return fail(MPI_ERR_ARG, "%s: \"%.100s\" is not a part of a host; the nearest is %s", where, word,
                nearest.best);
}

static status unknown_modifier(const char *word, const char *choices, const char *where)
{
    return fail(MPI_ERR_ARG, "%s: \"%.100s\" is none of %s", where, word, choices);
}

status placement_parse_cpu_list(struct placement *placement, const char *text, const char *where)
{
    if (!*text || text[strspn(text, "0123456789,-")] || strlen(text) >= sizeof placement->cpu_list)
        return fail(MPI_ERR_ARG, "%s: expected a list of cores such as 0-3,8, in at most %zu characters",
                    where, sizeof placement->cpu_list - 1);
    memcpy(placement->cpu_list, text, strlen(text) + 1);
    return OK;
}

static status parse_mapping_modifier(struct placement *placement, const char *word, const char *where)
{
    if (text_is_among(word, "pe=*"))
        return parse_count(word + strlen("pe="), 1, &placement->cpus_per_rank, "cores", where);
    if (text_is_among(word, "ppn=*")) {
        placement->whole_entries = true;
        return parse_count(word + strlen("ppn="), 1, &placement->per_host, "ranks", where);
    }
    if (text_is_among(word, "span"))
        placement->span = true;
    else if (text_is_among(word, "oversubscribe nooversubscribe"))
        placement->oversubscription = text_is_among(word, "no*") ? OVERSUBSCRIBE_NO : OVERSUBSCRIBE_YES;
    else if (text_is_among(word, "hwtcpus corecpus"))
        placement->hwthreads_are_cpus = text_is_among(word, "hwtcpus");
    else if (text_is_among(word, "nolocal"))
        placement->no_local = true;
    else if (text_is_among(word, "ordered"))
        placement->ordered = true;
    else if (!text_is_among(word, "inherit noinherit 1")) // Hydra's socket:1
        return unknown_modifier(
            word, "PE=N, SPAN, OVERSUBSCRIBE, NOOVERSUBSCRIBE, HWTCPUS, CORECPUS and NOLOCAL", where);
    return OK;
}

// Moves `word` past what it used.
static status parse_mapping_policy(struct placement *placement, char ***word, const char *where)
{
    const char *policy = *(*word)++;
    if (text_is_among(policy, "seq rankfile")) {
        placement->sequential = true;
        return OK;
    }
    if (!text_is_among(policy, "ppr"))
        return parse_level(policy, LEVEL_SLOT, &placement->map_by, where);
    if (!(*word)[0] || !(*word)[1])
        return fail(MPI_ERR_ARG, "%s: ppr needs a number and a part, as in ppr:2:package", where);
    TRY(parse_count(*(*word)++, 1, &placement->per_object, "ranks", where));
    return parse_level(*(*word)++, LEVEL_NODE, &placement->map_by, where);
}

status placement_parse_mapping(struct placement *placement, const char *text, char **rankfile,
                               const char *where)
{
    SCOPED_STRINGS words = text_split(text, ":");
    if (words.count == 0)
        return fail(MPI_ERR_ARG, "%s needs a value, such as core or ppr:2:package", where);
    char **word = words.items;
    if (*text != ':' && !strchr(*word, '='))
        TRY(parse_mapping_policy(placement, &word, where));
    for (; *word; word++) {
        if (text_is_among(*word, "pe-list=*")) {
            TRY(placement_parse_cpu_list(placement, *word + strlen("pe-list="), where));
        } else if (text_is_among(*word, "file=*") && text_is_among(words.items[0], "rankfile")) {
            *rankfile = duplicate_string(*word + strlen("file="));
        } else {
            SCOPED_STRINGS modifiers = text_split(*word, ",");
            for (int i = 0; i < modifiers.count; i++)
                TRY(parse_mapping_modifier(placement, modifiers.items[i], where));
        }
    }
    if (text_is_among(words.items[0], "rankfile") && !*rankfile)
        return fail(MPI_ERR_ARG, "%s: rankfile needs :file=PATH", where);
    return OK;
}

status placement_parse_ranking(struct placement *placement, const char *text, const char *where)
{
    int32_t level = LEVEL_DEFAULT;
    SCOPED char *object = duplicate_string(text);
    object[strcspn(object, ":")] = '\0';
    if (!text_is_among(object, "fill span"))
        TRY(parse_level(object, LEVEL_SLOT, &level, where));

    // Open MPI 4 ranked by an object, with these two as modifiers.
    if (text_is_among(text, "span *:span"))
        placement->rank_by = RANK_BY_SPAN;
    else if (text_is_among(text, "fill *:fill core hwthread"))
        placement->rank_by = RANK_BY_FILL;
    else if (strchr(text, ':'))
        return unknown_modifier(strchr(text, ':') + 1, "SPAN and FILL", where);
    else
        placement->rank_by = level == LEVEL_SLOT   ? RANK_BY_SLOT
                             : level == LEVEL_NODE ? RANK_BY_NODE
                                                   : RANK_BY_OBJECT;
    return OK;
}

// signs[0] separates the CPUs of one rank, and signs[1] the ranks.
static status parse_rank_cpus(struct placement *placement, const char *list, const char signs[2],
                              const char *where)
{
    const char allowed[] = {signs[0], signs[1], '-', '\0'};
    if (strlen(list) >= sizeof placement->rank_cpus)
        return fail(MPI_ERR_ARG, "%s: a list of CPUs has at most %zu characters; use a rankfile", where,
                    sizeof placement->rank_cpus - 1);
    // A digit must come before each sign, and before the end of the list.
    bool after_digit = false;
    char *to = placement->rank_cpus;
    do {
        bool is_digit = isdigit((unsigned char)*list);
        if (!is_digit && (!after_digit || !strchr(allowed, *list)))
            return fail(MPI_ERR_ARG, "%s: expected CPUs for each rank, such as 0%c4%c1-3", where, signs[0],
                        signs[1]);
        after_digit = is_digit;
        *to++ = (char)(*list == signs[0] ? ',' : *list == signs[1] ? ':' : *list);
    } while (*list++);
    return OK;
}

static status parse_one_cpu_each(struct placement *placement, const char *list, const char *where)
{
    SCOPED char *in_brackets = format_string("[%s]", list);
    SCOPED_STRINGS cpus = {0};
    if (!ranges_expand(&cpus, in_brackets))
        return fail(MPI_ERR_ARG, "%s: expected a list of CPUs such as 0-3,8", where);
    SCOPED char *expanded = words_join(&cpus, ',');
    return parse_rank_cpus(placement, expanded, "+,", where);
}

status placement_parse_pinning(struct placement *placement, const char *text, const char *where)
{
    if (text_is_among(text, "list:*"))
        return parse_rank_cpus(placement, text + strlen("list:"), ",:", where);
    if (!text_is_among(text, "[0-9]*"))
        return placement_parse_binding(placement, text, where);
    *placement->rank_cpus = '\0';
    return parse_count(text, 1, &placement->cpus_per_rank, "cores", where);
}

status placement_parse_binding(struct placement *placement, const char *text, const char *where)
{
    if (text_is_among(text, "user:*"))
        return parse_rank_cpus(placement, text + strlen("user:"), "+,", where);
    if (text_is_among(text, "cpus:*"))
        return parse_one_cpu_each(placement, text + strlen("cpus:"), where);
    SCOPED_STRINGS words = text_split(text, ":,");
    if (words.count == 0)
        return fail(MPI_ERR_ARG, "%s needs a value, such as core or none", where);
    if (*text != ':')
        *placement->rank_cpus = '\0'; // the last choice holds
    if (text_is_among(words.items[0], "cpu-list"))
        placement->bind_to = text_is_among(text, "*ordered*") ? LEVEL_DEFAULT : LEVEL_NONE; // within the list
    else if (*text != ':')
        TRY(parse_level(words.items[0], LEVEL_NONE, &placement->bind_to, where));
    for (int i = *text != ':'; i < words.count; i++) {
        const char *word = words.items[i];
        if (placement->bind_to >= LEVEL_CORE && text_is_among(word, "[0-9]*")) // Hydra's core:4
            TRY(parse_count(word, 1, &placement->cpus_per_rank, "cores", where));
        else if (text_is_among(word, "report"))
            placement->describe = true;
        else if (text_is_among(word, "ordered"))
            placement->ordered = true;
        else if (!text_is_among(word, "overload overload-allowed no-overload if-supported compact 1"))
            return unknown_modifier(word, "OVERLOAD-ALLOWED, IF-SUPPORTED and REPORT", where);
    }
    return OK;
}

status placement_parse_slots(const char *text, int *slots, int32_t *level, const char *where)
{
    if (isdigit((unsigned char)*text))
        return parse_count(text, 1, slots, "slots", where);
    if (text_is_among(text, "none")) {
        *slots = 1;
        return OK;
    }
    SCOPED char *singular = duplicate_string(text);
    if (text_is_among(text, "*s"))
        singular[strlen(singular) - 1] = '\0';
    return parse_level(singular, LEVEL_PACKAGE, level, where);
}

void placement_complete(struct placement *placement)
{
    if (placement->map_by == LEVEL_HWTHREAD ||
        (placement->bind_to == LEVEL_HWTHREAD && placement->map_by != LEVEL_CORE))
        placement->hwthreads_are_cpus = true;
    if (placement->map_by == LEVEL_DEFAULT)
        placement->map_by = placement->bind_to > LEVEL_NODE ? placement->bind_to : LEVEL_SLOT;
    if (placement->cpus_per_rank > 1 && placement->map_by >= LEVEL_CORE)
        placement->map_by = LEVEL_SLOT;
    if (placement->map_by <= LEVEL_NODE)
        placement->span = false;
    placement->ordered &= *placement->cpu_list && !*placement->rank_cpus && placement->cpus_per_rank <= 1 &&
                          placement->bind_to != LEVEL_NONE;

    if (placement->rank_by != RANK_BY_DEFAULT)
        return;
    if (placement->per_object || placement->map_by == LEVEL_SLOT)
        placement->rank_by = RANK_BY_SLOT;
    else if (placement->map_by == LEVEL_NODE)
        placement->rank_by = RANK_BY_NODE;
    else
        placement->rank_by = placement->span ? RANK_BY_SPAN : RANK_BY_FILL;
}
