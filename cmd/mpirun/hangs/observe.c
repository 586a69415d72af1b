// A daemon's side of the queries: it reads what its ranks have published about their waits.
#include "base/clock.h"
#include "base/kernel_file.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/source.h"
#include "mpirun/hangs/hangs.h"
#include "mpirun/text.h"

#include <inttypes.h>
#include <sched.h>
#include <string.h>

// A rank that waits or polls updates its record several times in this period.
#define LONGEST_PAUSE (3 * SECOND)

// A look is one whole poll by a waiting rank. The first that ends after a mark may have begun before it, so
// two are needed.
enum { LOOKS_TO_BE_SURE = 2, READ_ATTEMPTS = 10 };

struct observation {
    struct rank_record record; // the last one read whole
    bool marked;
    uint64_t looks_at_mark;
};

static bool read_record(const struct wait_entry *slot, struct rank_record *record)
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

static bool is_dormant(const struct rank_record *record)
{
    return clock_now() - record->looked_at > LONGEST_PAUSE;
}

static bool is_busy_inside(const struct rank_record *record)
{
    return (record->state == RANK_POLLS || record->state == RANK_SERVES) && !is_dormant(record);
}

// A rank's share of census.packets_lost: what it sent to ranks that have exited, less what it received if it
// has exited itself. `gone` has those ranks, for the whole job.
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
        *(is_dormant(record) ? &census->dormant : &census->waiting) += 1;
        census->unsure += !seen->marked || record->looks < seen->looks_at_mark + LOOKS_TO_BE_SURE;
    }
}

static void take_census(struct reply *reply, const struct query *query, const struct watched_rank *ranks,
                        int count)
{
    struct map gone = {0};
    for (int i = 0; query->wants_exits && i < query->exits.count; i++)
        map_put(&gone, (uint64_t)query->exits.ranks[i], &gone);
    for (int i = 0; i < count; i++) {
        count_rank(&reply->census, &ranks[i], query->mark, &gone);
        if (query->wants_exits && ranks[i].exited)
            rank_list_add(&reply->exits, ranks[i].rank);
    }
    map_clear(&gone);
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

static char *describe_absence(const struct watched_rank *rank, int pid, bool stopped)
{
    if (rank->exited)
        return "has exited";
    if (!pid)
        return "has not initialised MPI";
    return stopped ? "stopped" : "running";
}

static void list_rank(struct reply *reply, const struct watched_rank *rank, const char *host)
{
    const struct rank_record *record = &observe(rank, false)->record;
    bool stopped = is_stopped(record->pid);
    bool inside = record->state == RANK_WAITS || is_busy_inside(record);
    if (rank->exited || !inside) {
        reply_add_activity(reply, &(struct activity){rank->rank, record->pid, (char *)host,
                                                     describe_absence(rank, record->pid, stopped), "", ""});
        return;
    }
    for (int i = 0; i < smaller(record->call_count, CALLS_MAX); i++) {
        int miss_bytes = i == 0 ? sizeof record->near_misses : 0;
        SCOPED char *call = make_printable(describe_call(record, &record->calls[i], stopped), false);
        SCOPED char *source = make_printable(source_of_call(&record->calls[i].backtrace, 0), false);
        SCOPED char *misses = make_printable(format_string("%.*s", miss_bytes, record->near_misses), true);
        reply_add_activity(reply,
                           &(struct activity){rank->rank, record->pid, (char *)host, call, source, misses});
    }
}

struct reply hangs_reply(const struct query *query, const char *host, const struct watched_rank *ranks,
                         int count)
{
    struct reply reply = {0};
    if (query->kind == QUERY_CENSUS)
        take_census(&reply, query, ranks, count);
    for (int i = 0; query->kind == QUERY_ACTIVITIES && i < count; i++)
        list_rank(&reply, &ranks[i], host);
    for (int i = 0; query->kind == QUERY_STANDSTILL && i < count; i++)
        ((struct wait_entry *)ranks[i].slot)->standstills[query->standstill == STANDSTILL_CERTAIN]++;
    return reply;
}

char *hangs_explain_crash(const void *slot)
{
    const struct crash_record *crash = &((const struct wait_entry *)slot)->crash;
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
