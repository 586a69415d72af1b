// Turns a profile buffer's slices into events of the JSON trace format, which Perfetto reads. A rank is a
// process there.
#include "base/map.h"
#include "base/memory.h"
#include "mpirun/host/host.h"
#include "mpirun/host/profile/account.h"
#include "mpirun/text.h"

#include <inttypes.h>
#include <string.h>

// Viewers show process ids and sort by them, so in the first job a rank's id ends in its number.
enum { FIRST_ID = 1000000, FIRST_HASHED_ID = 1 << 30 };
enum { GAP_THREAD = 0, MAIN_THREAD = 1, NAMED_THREADS_MAX = 4096 };
enum { EVENT_BYTES_MIN = 90 };

static int track_id(const struct account *account, uint32_t thread)
{
    if (thread == MAIN_THREAD && !*host.launch.parent_port)
        return FIRST_ID + account->rank;
    uint64_t job = hash_mix(host.launch.facts.job_id, thread);
    return FIRST_HASHED_ID + (int)((job + (uint64_t)account->rank) % FIRST_HASHED_ID);
}

// Frees `name`.
static void print_name(FILE *out, const struct account *account, const char *what, uint32_t thread,
                       char *name)
{
    json_auto_t *event =
        json_pack("{ss ss si si s{so}}", "ph", "M", "name", what, "pid", track_id(account, MAIN_THREAD),
                  "tid", track_id(account, thread), "args", "name", json_printable(name, false));
    json_dumpf(event, out, JSON_COMPACT);
    fputs(",\n", out);
}

static void print_process_name(FILE *out, const struct account *account)
{
    char *name = *host.launch.parent_port
                     ? format_string("spawned %.100s, rank %d on %s", basename(host.launch.apps->argv[0]),
                                     account->rank, host.name)
                     : format_string("rank %d on %s", account->rank, host.name);
    print_name(out, account, "process_name", MAIN_THREAD, name);
}

static void print_names(FILE *out, struct account *account, uint32_t last_thread)
{
    if (!account->named_threads)
        print_process_name(out, account);
    while (account->named_threads < smaller(larger(last_thread, MAIN_THREAD), NAMED_THREADS_MAX)) {
        uint32_t thread = ++account->named_threads;
        print_name(out, account, "thread_name", thread,
                   thread == MAIN_THREAD ? duplicate_string("main") : format_string("thread %u", thread));
    }
}

// Ends an event's arguments, and the event. The format counts microseconds.
static void print_end(FILE *out, struct account *account, const struct trace_slice *slice)
{
    if (!*account->track || account->track_thread != slice->thread) {
        account->track_thread = slice->thread;
        snprintf(account->track, sizeof account->track,
                 "},\"pid\":%d,\"tid\":%d,\"ts\":", track_id(account, MAIN_THREAD),
                 track_id(account, slice->thread));
    }
    int64_t began = larger(slice->began - account->profile->epoch, 0),
            time = larger(slice->ended - slice->began, 0);
    fputs(account->track, out);
    fprintf(out, "%" PRId64 ".%03d,\"dur\":%" PRId64 ".%03d},\n", began / 1000, (int)(began % 1000),
            time / 1000, (int)(time % 1000));
}

static void print_gap(FILE *out, struct account *account, const struct trace_slice *gap)
{
    if (!account->untraced_calls)
        print_name(out, account, "thread_name", GAP_THREAD, duplicate_string("gaps"));
    account->untraced_calls += gap->calls;
    fprintf(out, "{\"ph\":\"X\",\"name\":\"not traced\",\"args\":{\"calls\":%u", gap->calls);
    print_end(out, account, gap);
}

static void print_call(FILE *out, struct account *account, const struct trace_slice *call)
{
    fputs(site_name_of(account, call->site)->event_start, out);
    process_id partner = account->profile->partners[call->concern.partner].process;
    if (call->concern.partner)
        fprintf(out, process_job(partner) == account->job_id ? ",\"rank\":%d" : ",\"rank in other job\":%d",
                process_rank(partner));
    if (call->bytes)
        fprintf(out, ",\"bytes\":%" PRId64, call->bytes);
    if (call->calls > 1)
        fprintf(out, ",\"polls\":%u", call->calls);
    if (call->kind == SLICE_UNFINISHED)
        fputs(",\"unfinished\":true", out);
    print_end(out, account, call);
}

static void print_slice(FILE *out, struct account *account, const struct trace_slice *slice)
{
    print_names(out, account, slice->thread);
    if (slice->kind == SLICE_GAP)
        print_gap(out, account, slice);
    else
        print_call(out, account, slice);
}

static void send_text(struct account *account, FILE *out, struct text *text)
{
    fclose(out);
    *account->trace_bytes += (int64_t)text->bytes;
    if (text->bytes)
        host_send((struct tree_packet){
            .kind = PACKET_TRACE, .data = text->characters, .bytes = (uint32_t)text->bytes});
    free(text->characters);
}

// False if no slice was left.
static bool send_slices(struct account *account)
{
    static struct trace_slice slices[SLICES_AT_ONCE];
    size_t count = backlog_take(&account->backlog, account->profile, slices);
    if (count == 0)
        return false;
    struct text text;
    FILE *out = text_open(&text);
    int64_t room = host.launch.facts.trace_share - *account->trace_bytes;
    for (const struct trace_slice *slice = slices; slice < slices + count; slice++) {
        // An unfinished call shows where the job was stuck, so it is written even past the limit.
        if (ftell(out) < room || slice->kind == SLICE_UNFINISHED)
            print_slice(out, account, slice);
        else
            gap_widen(&account->past_limit, slice);
    }
    send_text(account, out, &text);
    return true;
}

// Another launcher may kill the daemon as soon as a rank fails, so adopted ranks' slices are sent at once.
void trace_keep_up(struct account *account)
{
    int64_t limit = (host.launch.facts.trace_share - *account->trace_bytes) / EVENT_BYTES_MIN + 1;
    if (!host.adopts && backlog_set_aside(&account->backlog, account->profile, limit))
        return;
    for (int sent = 0; sent < SLICES_MAX && !host_is_held_back() && send_slices(account);)
        sent += SLICES_AT_ONCE;
}

static void send_ending(struct account *account)
{
    static bool warned;
    struct text text;
    FILE *out = text_open(&text);
    print_names(out, account, MAIN_THREAD);
    if (account->past_limit.calls)
        print_gap(out, account, &account->past_limit);
    send_text(account, out, &text);
    if (account->untraced_calls && !warned)
        host_report(PACKET_WARNING, false, "the trace lacks %" PRId64 " calls of rank %d on %s, which %s",
                    account->untraced_calls, account->rank, host.name,
                    account->past_limit.calls ? "used up its share of the setting trace_limit"
                                              : "made them faster than they could be written");
    warned |= account->untraced_calls > 0;
}

bool trace_send_more(struct account *account)
{
    if (send_slices(account))
        return true;
    profile_flush_trace(account->profile);
    send_slices(account);
    send_ending(account);
    return false;
}
