// Each stand-in both records and replays. In a replay it takes the call's decision first, and narrows the
// call to the recorded outcome. In a recording it makes the call as it is, and notes the outcome.
#include "check/replay.h"

#include "api/routes.h"
#include "base/memory.h"
#include "base/settings.h"
#include "check/recording.h"
#include "engine/backtrace.h"
#include "p2p/p2p.h"

#include <inttypes.h>

// Outcomes of a receive that has no source.
enum { UNMATCHED = MPI_ANY_SOURCE, CANCELLED = INT32_MIN };

static struct routes below;
static struct {
    enum { LIVE, RECORDS, REPLAYS } mode;
    struct decision *latest; // that was recorded
    struct map unmatched;    // by request: the decision of a receive from any source
    struct map wildcards;    // the persistent receives from any source, by request
} decisions;

// ---- Events

static _Noreturn void diverge(const char *difference)
{
    boot_abort(1, format_string("the replay diverges at decision %" PRId64 ": %s %s%s", recording_position(),
                                current_call.name, difference, backtrace_call_line("called")));
}

static _Noreturn void diverge_from(const struct decision *decision)
{
    static const char *const descriptions[DECISION_KINDS] = {"something unknown",
                                                             "a test or probe that found nothing",
                                                             "a receive from any source with tag",
                                                             "a probe with tag",
                                                             "a successful test; requests:",
                                                             "a wait or test for any; requests:",
                                                             "a wait or test for some; requests:",
                                                             "MPI_Cancel",
                                                             "MPI_Finalize"};
    int kind = (unsigned)decision->kind < DECISION_KINDS ? decision->kind : DECISION_NONE;
    bool has_argument = kind >= DECISION_RECEIVE && kind <= DECISION_SOME;
    diverge(format_string(has_argument ? "is called where the recording has %s %d"
                                       : "is called where the recording has %s",
                          descriptions[kind], decision->argument));
}

// NULL unless this is a replay with decisions left.
static struct decision *next_decision(void)
{
    struct decision *decision = decisions.mode == REPLAYS ? recording_peek() : NULL;
    if (decisions.mode == REPLAYS && !decision) {
        SCOPED char *line = backtrace_call_line("reached");
        SCOPED char *message = format_string("the recording ends here, and the rank goes on freely%s", line);
        boot_warn(message);
        decisions.mode = LIVE;
    }
    return decision;
}

// True in a replay, with the recorded outcome.
static bool replay(enum decision_kind kind, int argument, int *outcome)
{
    const struct decision *decision = next_decision();
    if (!decision)
        return false;
    if (decision->kind != (int)kind || decision->argument != argument)
        diverge_from(decision);
    *outcome = decision->outcome;
    recording_skip();
    return true;
}

// True if the recorded test or probe found nothing. Messages must move all the same.
static bool replay_miss(void)
{
    struct decision *decision = next_decision();
    if (!decision || decision->kind != DECISION_MISSES)
        return false;
    if (--decision->outcome <= 0)
        recording_skip();
    engine_progress();
    return true;
}

static struct decision *record(enum decision_kind kind, int argument, int outcome)
{
    static struct decision unused;
    return decisions.latest = decisions.mode == RECORDS
                                  ? recording_append((struct decision){kind, argument, outcome})
                                  : &unused;
}

static void record_miss(void)
{
    if (decisions.latest && decisions.latest->kind == DECISION_MISSES &&
        decisions.latest->outcome < INT32_MAX)
        decisions.latest->outcome++;
    else
        record(DECISION_MISSES, 0, 1);
}

// ---- Receives

// A receive that was cancelled gets an address that no message has.
static struct decision *choose_source(int *source, int *tag, const struct comm *comm)
{
    if (*source != MPI_ANY_SOURCE)
        return NULL;
    if (!replay(DECISION_RECEIVE, *tag, source))
        return record(DECISION_RECEIVE, *tag, UNMATCHED);
    if (*source == CANCELLED) {
        *source = 0;
        *tag = INT32_MAX;
    } else if (*source >= comm->peer_count) {
        diverge("is called on a smaller communicator than in the recording");
    }
    return NULL;
}

static void note_source(struct decision *decision, const struct message_status *message_status)
{
    if (decision && (message_status->cancelled || message_status->source >= 0))
        decision->outcome = message_status->cancelled ? CANCELLED : message_status->source;
}

static void on_matched(struct request *request)
{
    note_source(map_remove(&decisions.unmatched, (uintptr_t)request), &request->status);
}

static status watch(struct decision *decision, struct request *const *request, status result)
{
    if (!decision || result)
        return result;
    map_put(&decisions.unmatched, (uintptr_t)*request, decision);
    if ((*request)->done)
        on_matched(*request);
    else
        (*request)->on_done = on_matched;
    return OK;
}

// Declares `result`, and gives the call a `message_status` if the program did not.
#define WITH_STATUS(call)                                                                                    \
    struct message_status own_status = {.source = STATUS_UNTOUCHED};                                         \
    message_status = message_status ? message_status : &own_status;                                          \
    status result = (call)

// The body of a blocking call that has a `source`.
#define RECEIVE(tag, call)                                                                                   \
    struct decision *decision = choose_source(&source, &(tag), comm);                                        \
    WITH_STATUS(call);                                                                                       \
    if (message_status->source >= 0)                                                                         \
        note_source(decision, message_status);                                                               \
    return result

static status replayed_recv(void *buf, int64_t count, struct datatype *type, int source, int tag,
                            struct comm *comm, struct message_status *message_status)
{
    RECEIVE(tag, below.recv(buf, count, type, source, tag, comm, message_status));
}

static status replayed_sendrecv(const void *out, int64_t out_count, struct datatype *out_type, int dest,
                                int out_tag, void *in, int64_t count, struct datatype *type, int source,
                                int tag, struct comm *comm, struct message_status *message_status)
{
    RECEIVE(tag, below.sendrecv(out, out_count, out_type, dest, out_tag, in, count, type, source, tag, comm,
                                message_status));
}

static status replayed_sendrecv_replace(void *buf, int64_t count, struct datatype *type, int dest,
                                        int out_tag, int source, int tag, struct comm *comm,
                                        struct message_status *message_status)
{
    RECEIVE(tag, below.sendrecv_replace(buf, count, type, dest, out_tag, source, tag, comm, message_status));
}

static status replayed_probe(int source, int tag, struct comm *comm, struct message_status *message_status)
{
    RECEIVE(tag, below.probe(source, tag, comm, message_status));
}

static status replayed_mprobe(int source, int tag, struct comm *comm, struct message **message,
                              struct message_status *message_status)
{
    RECEIVE(tag, below.mprobe(source, tag, comm, message, message_status));
}

static status replayed_irecv(void *buf, int64_t count, struct datatype *type, int source, int tag,
                             struct comm *comm, struct request **request)
{
    struct decision *decision = choose_source(&source, &tag, comm);
    return watch(decision, request, below.irecv(buf, count, type, source, tag, comm, request));
}

static status replayed_isendrecv(const void *out, int64_t out_count, struct datatype *out_type, int dest,
                                 int out_tag, void *in, int64_t count, struct datatype *type, int source,
                                 int tag, struct comm *comm, struct request **request)
{
    struct decision *decision = choose_source(&source, &tag, comm);
    return watch(decision, request,
                 below.isendrecv(out, out_count, out_type, dest, out_tag, in, count, type, source, tag, comm,
                                 request));
}

static status replayed_isendrecv_replace(void *buf, int64_t count, struct datatype *type, int dest,
                                         int out_tag, int source, int tag, struct comm *comm,
                                         struct request **request)
{
    struct decision *decision = choose_source(&source, &tag, comm);
    return watch(decision, request,
                 below.isendrecv_replace(buf, count, type, dest, out_tag, source, tag, comm, request));
}

static status replayed_recv_init(void *buf, int64_t count, struct datatype *type, int source, int tag,
                                 struct comm *comm, struct request **request)
{
    TRY(below.recv_init(buf, count, type, source, tag, comm, request));
    if (source == MPI_ANY_SOURCE)
        free(map_put(&decisions.wildcards, (uintptr_t)*request, duplicate(&tag, sizeof tag)));
    return OK;
}

static status replayed_request_free(struct request **request)
{
    free(map_remove(&decisions.wildcards, (uintptr_t)*request));
    return below.request_free(request);
}

static status replayed_start(struct request **request)
{
    const int *given_tag = map_get(&decisions.wildcards, (uintptr_t)*request);
    if (!given_tag || (*request)->active)
        return below.start(request);
    struct address *from = &((struct transfer *)*request)->address;
    int source = MPI_ANY_SOURCE;
    from->tag = *given_tag;
    struct decision *decision = choose_source(&source, &from->tag, from->comm);
    from->rank = source;
    return watch(decision, request, below.start(request));
}

static status replayed_startall(int count, struct request **requests)
{
    if (count < 0 || !requests)
        return below.startall(count, requests);
    for (int i = 0; i < count; i++)
        TRY(replayed_start(&requests[i]));
    return OK;
}

static status replayed_cancel(struct request *request)
{
    int was_cancelled = true;
    if (request->type->describe != p2p_describe_receive)
        return below.cancel(request);
    bool replays = replay(DECISION_CANCEL, 0, &was_cancelled);
    if (!was_cancelled)
        request_wait(request);
    TRY(below.cancel(request));
    if (replays && request->status.cancelled != (was_cancelled != 0))
        diverge("comes too late to cancel a receive that the recorded run cancelled");
    record(DECISION_CANCEL, 0, request->status.cancelled);
    return OK;
}

// ---- Nonblocking probes

static status poll_for_message(int source, int tag, struct comm *comm, bool *flag, struct message **message,
                               struct message_status *message_status)
{
    *flag = false;
    if (replay_miss())
        return OK;
    if (replay(DECISION_PROBE, tag, &source)) {
        *flag = true;
        return message ? below.mprobe(source, tag, comm, message, message_status)
                       : below.probe(source, tag, comm, message_status);
    }
    WITH_STATUS(message ? below.improbe(source, tag, comm, flag, message, message_status)
                        : below.iprobe(source, tag, comm, flag, message_status));
    if (*flag || result)
        record(DECISION_PROBE, tag, result ? source : message_status->source);
    else
        record_miss();
    return result;
}

static status replayed_iprobe(int source, int tag, struct comm *comm, bool *flag,
                              struct message_status *message_status)
{
    return poll_for_message(source, tag, comm, flag, NULL, message_status);
}

// ---- Tests

static void await_each(struct request *const *requests, int count)
{
    for (int i = 0; requests && i < count; i++)
        if (requests[i])
            request_wait(requests[i]);
}

// The body of a test that sets `*flag`. A recorded success with no request to wait for is replayed by testing
// until it succeeds.
#define TEST(requests, count, call)                                                                          \
    int unused;                                                                                              \
    *flag = false;                                                                                           \
    if (replay_miss())                                                                                       \
        return OK;                                                                                           \
    bool replays = replay(DECISION_TEST, count, &unused);                                                    \
    if (replays)                                                                                             \
        await_each(requests, count);                                                                         \
    status result;                                                                                           \
    do                                                                                                       \
        result = (call);                                                                                     \
    while (replays && !*flag && !result);                                                                    \
    if (*flag || result)                                                                                     \
        record(DECISION_TEST, count, 0);                                                                     \
    else                                                                                                     \
        record_miss();                                                                                       \
    return result

static status replayed_test(struct request **request, bool *flag, struct message_status *message_status)
{
    TEST(request, 1, below.test(request, flag, message_status));
}

static status replayed_request_get_status(struct request *request, bool *flag,
                                          struct message_status *message_status)
{
    TEST(&request, 1, below.request_get_status(request, flag, message_status));
}

static status replayed_testall(int count, struct request **requests, bool *flag,
                               struct message_status *statuses)
{
    TEST(requests, count, below.testall(count, requests, flag, statuses));
}

static status replayed_request_get_status_all(int count, struct request **requests, bool *flag,
                                              struct message_status *statuses)
{
    TEST(requests, count, below.request_get_status_all(count, requests, flag, statuses));
}

static status replayed_parrived(struct request *request, int partition, bool *flag)
{
    TEST(NULL, 1, below.parrived(request, partition, flag));
}

static status replayed_win_test(struct window *window, bool *flag)
{
    TEST(NULL, 0, below.win_test(window, flag));
}

// ---- Any and some

// Waits for the recorded request, and returns its index, which is negative if there was none.
static int await_recorded(int index, struct request *const *requests, int count)
{
    if (index >= 0 && (index >= count || !requests || !requests[index] || !requests[index]->active))
        diverge(format_string("has no active request %d, which completed here in the recording", index));
    if (index >= 0)
        request_wait(requests[index]);
    return index;
}

typedef status any_call(int count, struct request **requests, int *index, bool *flag,
                        struct message_status *message_status);

static status complete_any(any_call *call, bool polls, int count, struct request **requests, int *index,
                           bool *flag, struct message_status *message_status)
{
    int recorded;
    *index = MPI_UNDEFINED;
    *flag = false;
    if (polls && replay_miss())
        return OK;
    if (replay(DECISION_ANY, count, &recorded) && await_recorded(recorded, requests, count) >= 0) {
        status result = call(1, &requests[recorded], index, flag, message_status);
        *index = recorded;
        return result;
    }
    status result = call(count, requests, index, flag, message_status);
    if (*flag || result)
        record(DECISION_ANY, count, *index);
    else
        record_miss();
    return result;
}

static status wait_for_any(int count, struct request **requests, int *index, bool *flag,
                           struct message_status *message_status)
{
    *flag = true;
    return below.waitany(count, requests, index, message_status);
}

static status replayed_waitany(int count, struct request **requests, int *index,
                               struct message_status *message_status)
{
    return complete_any(wait_for_any, false, count, requests, index, &(bool){false}, message_status);
}

static status replayed_testany(int count, struct request **requests, int *index, bool *flag,
                               struct message_status *message_status)
{
    return complete_any(below.testany, true, count, requests, index, flag, message_status);
}

static status replayed_request_get_status_any(int count, struct request **requests, int *index, bool *flag,
                                              struct message_status *message_status)
{
    return complete_any(below.request_get_status_any, true, count, requests, index, flag, message_status);
}

typedef status some_call(int count, struct request **requests, int *outcount, int *indices,
                         struct message_status *statuses);

// The call is shown only the recorded requests.
static status replay_some(some_call *call, int recorded, int count, struct request **requests, int *outcount,
                          int *indices, struct message_status *statuses)
{
    SCOPED struct request **chosen = allocate_zeroed((size_t)count, sizeof(struct request *));
    for (int i = 0, index; i < recorded && replay(DECISION_ANY, count, &index); i++)
        if (await_recorded(index, requests, count) >= 0)
            chosen[index] = requests[index];
    status result = call(count, chosen, outcount, indices, statuses);
    for (int i = 0; i < *outcount; i++)
        requests[indices[i]] = chosen[indices[i]];
    return result;
}

static status complete_some(some_call *call, bool polls, int count, struct request **requests, int *outcount,
                            int *indices, struct message_status *statuses)
{
    int recorded;
    *outcount = 0;
    if (polls && replay_miss())
        return OK;
    if (replay(DECISION_SOME, count, &recorded) && recorded > 0 && count > 0)
        return replay_some(call, recorded, count, requests, outcount, indices, statuses);
    status result = call(count, requests, outcount, indices, statuses);
    if (*outcount || result)
        record(DECISION_SOME, count, *outcount);
    else
        record_miss();
    for (int i = 0; i < *outcount; i++)
        record(DECISION_ANY, count, indices[i]);
    return result;
}

static status replayed_waitsome(int count, struct request **requests, int *outcount, int *indices,
                                struct message_status *statuses)
{
    return complete_some(below.waitsome, false, count, requests, outcount, indices, statuses);
}

static status replayed_testsome(int count, struct request **requests, int *outcount, int *indices,
                                struct message_status *statuses)
{
    return complete_some(below.testsome, true, count, requests, outcount, indices, statuses);
}

static status replayed_request_get_status_some(int count, struct request **requests, int *outcount,
                                               int *indices, struct message_status *statuses)
{
    return complete_some(below.request_get_status_some, true, count, requests, outcount, indices, statuses);
}

static status replayed_finalize(void)
{
    replay(DECISION_FINALIZE, 0, &(int){0});
    record(DECISION_FINALIZE, 0, 0);
    return below.finalize();
}

// A spawned job has no name by which a replay could find its recording.
status replay_install(void)
{
    if (*settings.record && *settings.replay)
        return fail(MPI_ERR_OTHER, "--record and --replay cannot be used together");
    if (boot_parent_port())
        return OK;
    TRY(*settings.record ? recording_create(settings.record) : recording_open(settings.replay));
    decisions.mode = *settings.record ? RECORDS : REPLAYS;
    below = routes;
    routes.improbe = poll_for_message;
#define INSTALL(name) routes.name = replayed_##name
    // clang-format off
    INSTALL(recv); INSTALL(sendrecv); INSTALL(sendrecv_replace); INSTALL(probe); INSTALL(mprobe);
    INSTALL(irecv); INSTALL(isendrecv); INSTALL(isendrecv_replace); INSTALL(iprobe);
    INSTALL(recv_init); INSTALL(request_free); INSTALL(start); INSTALL(startall); INSTALL(cancel);
    INSTALL(test); INSTALL(testall); INSTALL(request_get_status); INSTALL(request_get_status_all);
    INSTALL(waitany); INSTALL(testany); INSTALL(request_get_status_any);
    INSTALL(waitsome); INSTALL(testsome); INSTALL(request_get_status_some);
    INSTALL(parrived); INSTALL(win_test); INSTALL(finalize);
    // clang-format on
    return OK;
}
