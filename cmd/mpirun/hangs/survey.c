#include "mpirun/hangs/survey.h"

#include "base/clock.h"
#include "base/kernel_file.h"
#include "base/map.h"
#include "base/memory.h"
#include "mpirun/hangs/hangs.h"
#include "mpirun/hangs/source.h"
#include "mpirun/text.h"

#include <inttypes.h>
#include <sched.h>
#include <string.h>

// A rank that waits or polls shows itself several times in this long.
#define LONGEST_SILENCE (3 * SECOND)

// The first look that ends after a mark may have begun before it.
enum { LOOKS_TO_BE_SURE = 2, READ_ATTEMPTS = 10 };

#define CENSUS_FORMAT "[iiiiiiIIIIIo]"
#define ACTIVITY_FORMAT(string) "[ii" string string string string "]"

// ---- In a daemon

struct observation {
    struct rank_record record; // the last one read whole
    bool marked;
    uint64_t looks_at_mark;
};

static bool read_record(const struct board_slot *slot, struct rank_record *record)
{
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        unsigned version = atomic_load(&slot->version);
        struct rank_record copy = slot->record;
        atomic_thread_fence(memory_order_acquire);
        if (version % 2 == 0 && atomic_load(&slot->version) == version) {
            *record = copy;
            return true;
        }
        sched_yield();
    }
    return false;
}

static const struct observation *observe(const struct watched_rank *rank, bool mark)
{
    static struct map observations;
    struct observation *seen = map_get(&observations, (uintptr_t)rank->slot);
    if (!seen) {
        seen = allocate_zeroed(1, sizeof *seen);
        map_put(&observations, (uintptr_t)rank->slot, seen);
    }
    seen->marked &= !mark;
    if (read_record(rank->slot, &seen->record) && !seen->marked) {
        seen->marked = true;
        seen->looks_at_mark = seen->record.looks;
    }
    return seen;
}

static bool is_silent(const struct rank_record *record)
{
    return clock_now() - record->looked_at > LONGEST_SILENCE;
}

static bool is_busy_inside(const struct rank_record *record)
{
    return (record->state == RANK_POLLS || record->state == RANK_SERVES) && !is_silent(record);
}

// `gone` has the ranks of the whole job that are known to have exited.
static int64_t count_lost(const struct rank_record *record, int rank, const struct map *gone)
{
    uint64_t lost = map_get(gone, (uint64_t)rank) ? -record->packets_received : 0;
    for (int i = 0; i < smaller(record->destination_count, DESTINATIONS_MAX); i++)
        if (map_get(gone, (uint64_t)record->destinations[i].rank))
            lost += record->destinations[i].packets;
    return (int64_t)lost;
}

static void count_rank(struct census *census, const struct watched_rank *rank, bool mark,
                       const struct map *gone)
{
    const struct observation *seen = observe(rank, mark);
    const struct rank_record *record = &seen->record;
    census->changes += record->changes;
    census->progress += record->progress;
    census->packets_sent += record->packets_sent;
    census->packets_received += record->packets_received;
    if (gone->count > 0)
        census->packets_lost += count_lost(record, rank->rank, gone);
    if (rank->exited) {
        census->exited++;
        return;
    }
    census->doubts |= record->doubts;
    census->polling += is_busy_inside(record);
    if (record->state == RANK_WAITS) {
        *(is_silent(record) ? &census->dormant : &census->waiting) += 1;
        census->unsure += !seen->marked || record->looks < seen->looks_at_mark + LOOKS_TO_BE_SURE;
    }
}

// If it is given a list of ranks that have exited, the answer has such a list too.
static json_t *take_census(const struct watched_rank *ranks, int count, bool mark, const json_t *known_exits)
{
    struct census sum = {0};
    struct map gone = {0};
    json_t *exits = json_array();
    for (size_t i = 0; i < json_array_size(known_exits); i++)
        map_put(&gone, (uint64_t)json_integer_value(json_array_get(known_exits, i)), &gone);
    for (int i = 0; i < count; i++) {
        count_rank(&sum, &ranks[i], mark, &gone);
        if (known_exits && ranks[i].exited)
            json_array_append_new(exits, json_integer(ranks[i].rank));
    }
    map_clear(&gone);
    return json_pack(CENSUS_FORMAT, sum.exited, sum.waiting, sum.polling, sum.dormant, sum.unsure,
                     (int)sum.doubts, (json_int_t)sum.changes, (json_int_t)sum.progress,
                     (json_int_t)sum.packets_sent, (json_int_t)sum.packets_received,
                     (json_int_t)sum.packets_lost, exits);
}

static bool is_stopped(int pid)
{
    struct kernel_line line = kernel_file_read("/proc/%d/stat", pid);
    const char *name_end = strrchr(line.text, ')');
    return name_end && (strncmp(name_end, ") T", 3) == 0 || strncmp(name_end, ") t", 3) == 0);
}

static char *describe_call(const struct rank_record *record, const struct blocked_call *call, bool stopped)
{
    const char *manner = record->state == RANK_POLLS ? "polls with " : "";
    const char *gap = call->detail[0] && call->detail[0] != ',' ? " " : "";
    return format_string("%s%.*s%s%.*s", stopped ? "stopped in " : manner, (int)sizeof call->name, call->name,
                         gap, (int)sizeof call->detail, call->detail);
}

static const char *describe_absence(const struct watched_rank *rank, int pid, bool stopped)
{
    if (rank->exited)
        return "has exited";
    if (!pid)
        return "has not initialised MPI";
    return stopped ? "stopped" : "running";
}

static void list_rank(json_t *list, const struct watched_rank *rank, const char *host)
{
    const struct rank_record *record = &observe(rank, false)->record;
    bool stopped = is_stopped(record->pid);
    bool inside = record->state == RANK_WAITS || is_busy_inside(record);
    if (rank->exited || !inside)
        json_array_append_new(list, json_pack(ACTIVITY_FORMAT("s"), rank->rank, record->pid, host,
                                              describe_absence(rank, record->pid, stopped), "", ""));
    else
        for (int i = 0; i < smaller(record->call_count, CALLS_MAX); i++) {
            int miss_bytes = i == 0 ? sizeof record->near_misses : 0;
            json_array_append_new(
                list,
                json_pack(ACTIVITY_FORMAT("o"), rank->rank, record->pid, json_string(host),
                          json_printable(describe_call(record, &record->calls[i], stopped), false),
                          json_printable(source_of_call(&record->calls[i].backtrace), false),
                          json_printable(format_string("%.*s", miss_bytes, record->near_misses), true)));
        }
}

json_t *hangs_answer(const json_t *question, const char *host, const struct watched_rank *ranks, int count)
{
    const json_t *mark = json_object_get(question, "mark");
    if (mark)
        return take_census(ranks, count, json_is_true(mark), json_object_get(question, "exits"));
    const json_t *standstill = json_object_get(question, "standstill");
    json_t *list = json_array();
    for (int i = 0; i < count; i++) {
        if (standstill)
            ((struct board_slot *)ranks[i].slot)
                ->standstills[json_integer_value(standstill) == STANDSTILL_CERTAIN]++;
        else
            list_rank(list, &ranks[i], host);
    }
    return list;
}

char *hangs_explain_crash(const void *slot)
{
    const struct crash_record *crash = &((const struct board_slot *)slot)->crash;
    if (!atomic_load(&crash->signal))
        return NULL;
    struct text text;
    FILE *out = text_open(&text);
    if (crash->stack_overflow)
        fputs(
            "  its stack overflowed: look for endless recursion or large local arrays, or raise ulimit -s\n",
            out);
    else if (crash->has_address)
        fprintf(out, "  it touched address 0x%" PRIx64 "\n", crash->address);
    source_print_backtrace(&crash->backtrace, out);
    fclose(out);
    return text.characters;
}

// ---- In mpirun

json_t *survey_ask_census(bool mark, json_t *exits)
{
    return json_pack("{sbsO*}", "mark", mark, "exits", exits);
}

struct census survey_sum_census(const json_t *answers, json_t *exits)
{
    struct census sum = {0};
    for (size_t i = 0; i < json_array_size(answers); i++) {
        struct census one;
        json_int_t changes, progress, sent, received, lost;
        json_t *own_exits = NULL;
        if (json_unpack(json_array_get(answers, i), CENSUS_FORMAT, &one.exited, &one.waiting, &one.polling,
                        &one.dormant, &one.unsure, &one.doubts, &changes, &progress, &sent, &received, &lost,
                        &own_exits) != 0)
            continue;
        json_array_extend(exits, own_exits);
        sum.progress += (uint64_t)progress;
        sum.packets_lost += lost;
        sum.exited += one.exited;
        sum.waiting += one.waiting;
        sum.polling += one.polling;
        sum.dormant += one.dormant;
        sum.unsure += one.unsure;
        sum.doubts |= one.doubts;
        sum.changes += (uint64_t)changes;
        sum.packets_sent += (uint64_t)sent;
        sum.packets_received += (uint64_t)received;
    }
    return sum;
}

json_t *survey_tell_standstill(enum standstill kind)
{
    return json_pack("{si}", "standstill", (int)kind);
}

json_t *survey_ask_activities(void)
{
    return json_object();
}

static int by_rank(const void *left, const void *right)
{
    const struct activity *a = left, *b = right;
    return a->rank != b->rank ? a->rank - b->rank : strcmp(a->call, b->call);
}

struct activity *survey_list_activities(const json_t *answers, size_t *count)
{
    size_t room = 1;
    for (size_t host = 0; host < json_array_size(answers); host++)
        room += json_array_size(json_array_get(answers, host));
    struct activity *all = allocate_zeroed(room, sizeof *all), *next = all;
    for (size_t host = 0; host < json_array_size(answers); host++) {
        const json_t *list = json_array_get(answers, host);
        for (size_t i = 0; i < json_array_size(list); i++)
            next += json_unpack(json_array_get(list, i), ACTIVITY_FORMAT("s"), &next->rank, &next->pid,
                                &next->host, &next->call, &next->source, &next->near_misses) == 0;
    }
    *count = (size_t)(next - all);
    qsort(all, *count, sizeof *all, by_rank);
    return all;
}
