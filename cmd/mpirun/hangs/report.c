#include "mpirun/hangs/report.h"

#include "base/memory.h"
#include "mpirun/plan/ranges.h"
#include "mpirun/text.h"

#include <ctype.h>
#include <string.h>

enum { RANGES_SHOWN = 6, HOSTS_SHOWN = 3, NEAR_MISSES_SHOWN = 12, WIDEST_COLUMN = 72 };

// What ranks must share to be on one row, from the most to the least.
enum likeness { SAME_HOST_AND_CALL, SAME_CALL, SAME_OFFSETS, SAME_FUNCTION };

// Rewrites rank 7's "rank 8" as "rank self+1", so that the ranks of a ring or a stencil can share a row.
static char *with_offsets(const char *call, int rank)
{
    struct text text;
    FILE *out = text_open(&text);
    for (const char *word; (word = strstr(call, "rank "));) {
        char *rest = (char *)word + strlen("rank ");
        fwrite(call, 1, (size_t)(rest - call), out);
        if (isdigit((unsigned char)*rest))
            fprintf(out, "self%+ld", strtol(rest, &rest, 10) - rank);
        call = rest;
    }
    fputs(call, out);
    fclose(out);
    return text.characters;
}

static char *call_as_shown(const struct activity *activity, enum likeness likeness)
{
    const char *call = activity->call, *function = strstr(call, "MPI_");
    if (likeness == SAME_FUNCTION && function)
        return format_string("%.*s", (int)(function - call + (ptrdiff_t)strcspn(function, " ,")), call);
    return likeness == SAME_OFFSETS ? with_offsets(call, activity->rank) : duplicate_string(call);
}

// Returns an object whose values, in order of their first ranks, are arrays of indexes into `activities`.
static json_t *group_alike(const struct activity *activities, size_t count, enum likeness likeness)
{
    json_t *groups = json_object();
    for (size_t i = 0; i < count; i++) {
        const struct activity *activity = &activities[i];
        SCOPED char *call = call_as_shown(activity, likeness);
        SCOPED char *key = format_string("%s\n%s\n%s", call, activity->source,
                                         likeness == SAME_HOST_AND_CALL ? activity->host : "");
        if (!json_object_get(groups, key))
            json_object_set_new_nocheck(groups, key, json_array());
        json_array_append_new(json_object_get(groups, key), json_integer((json_int_t)i));
    }
    return groups;
}

struct activity_group {
    const struct activity *activities;
    const json_t *indexes;
    size_t size;
};

static const struct activity *member(struct activity_group group, size_t i)
{
    return &group.activities[json_integer_value(json_array_get(group.indexes, i))];
}

static void print_ranks(struct activity_group group, FILE *out)
{
    int count = (int)group.size;
    SCOPED int *ranks = allocate_zeroed(group.size, sizeof *ranks);
    for (size_t i = 0; i < group.size; i++)
        ranks[i] = member(group, i)->rank;
    fputs(ranks[0] == ranks[count - 1] ? "rank " : "ranks ", out);
    int shown = ranges_print(ranks, count, RANGES_SHOWN, out);
    if (shown < count)
        fprintf(out, " and %d more", count - shown);
}

static void print_hosts(struct activity_group group, FILE *out)
{
    json_t *hosts = json_object();
    for (size_t i = 0; i < group.size; i++) {
        const char *host = member(group, i)->host;
        if (!json_object_get(hosts, host) && json_object_size(hosts) < HOSTS_SHOWN)
            fprintf(out, "%s%s", i ? "," : " on ", host);
        json_object_set_new(hosts, host, json_true());
    }
    if (json_object_size(hosts) > HOSTS_SHOWN)
        fprintf(out, " and %zu more", json_object_size(hosts) - HOSTS_SHOWN);
    json_decref(hosts);
}

struct row {
    char *who, *call;
    const struct activity *first;
};

static struct row row_of(struct activity_group group, enum likeness likeness)
{
    struct text who;
    FILE *out = text_open(&who);
    print_ranks(group, out);
    print_hosts(group, out);
    fclose(out);
    const struct activity *first = member(group, 0);
    bool same_call = strcmp(first->call, member(group, group.size - 1)->call) == 0;
    bool exact = group.size == 1 || (likeness == SAME_OFFSETS && same_call);
    return (struct row){who.characters, call_as_shown(first, exact ? SAME_CALL : likeness), first};
}

static int widen(int width, const char *text)
{
    return strlen(text) <= WIDEST_COLUMN ? (int)larger(width, (int64_t)strlen(text)) : width;
}

static void print_rows(const struct row *rows, size_t count, FILE *out)
{
    int who_width = 0, call_width = 0;
    for (size_t i = 0; i < count; i++) {
        who_width = widen(who_width, rows[i].who);
        call_width = widen(call_width, rows[i].call);
    }
    for (size_t i = 0; i < count; i++) {
        const char *source = rows[i].first->source;
        fprintf(out, "  %-*s  %-*s%s%s\n", who_width, rows[i].who, *source ? call_width : 0, rows[i].call,
                *source ? "    " : "", source);
    }
}

static void print_near_misses(const struct activity *activities, size_t count, FILE *out)
{
    int lines = 0;
    for (size_t i = 0; i < count; i++)
        for (const char *line = activities[i].near_misses; *line; line += *line == '\n') {
            size_t length = strcspn(line, "\n");
            if (lines++ < NEAR_MISSES_SHOWN)
                fprintf(out, "  rank %d %.*s\n", activities[i].rank, (int)length, line);
            line += length;
        }
    if (lines > NEAR_MISSES_SHOWN)
        fprintf(out, "  and %d more such lines\n", lines - NEAR_MISSES_SHOWN);
}

static void print_missing(const struct activity *activities, size_t count, int size, FILE *out)
{
    int missing = size, first = 0;
    for (size_t i = 0; i < count; i++) {
        missing -= i == 0 || activities[i].rank != activities[i - 1].rank;
        first += activities[i].rank == first;
    }
    if (missing > 0)
        fprintf(out, "  no answer came for %d of the ranks, of which the first is rank %d\n", missing, first);
}

static int by_rank(const void *left, const void *right)
{
    const struct activity *a = left, *b = right;
    return a->rank != b->rank ? a->rank - b->rank : strcmp(a->call, b->call);
}

void report_print(struct reply *reply, struct report_style style, FILE *out)
{
    const struct activity *activities = reply->activities;
    size_t count = (size_t)reply->activity_count;
    if (count)
        qsort(reply->activities, count, sizeof *activities, by_rank);
    enum likeness likeness = SAME_HOST_AND_CALL;
    json_t *groups = group_alike(activities, count, likeness);
    while (json_object_size(groups) > style.rows && likeness < SAME_FUNCTION) {
        json_decref(groups);
        groups = group_alike(activities, count, ++likeness);
    }

    SCOPED struct row *rows = allocate_zeroed(json_object_size(groups) + 1, sizeof *rows);
    size_t row_count = 0;
    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at)) {
        const json_t *indexes = json_object_iter_value(at);
        rows[row_count++] =
            row_of((struct activity_group){activities, indexes, json_array_size(indexes)}, likeness);
    }
    print_rows(rows, row_count, out);
    print_missing(activities, count, style.size, out);
    print_near_misses(activities, count, out);
    for (size_t i = 0; i < row_count; i++) {
        const struct activity *first = rows[i].first;
        if (style.with_pids && first->pid && (i == 0 || first->rank != rows[i - 1].first->rank))
            fprintf(out, "  to debug rank %d, run on %s: gdb -p %d\n", first->rank, first->host, first->pid);
        free(rows[i].who);
        free(rows[i].call);
    }
    json_decref(groups);
}
