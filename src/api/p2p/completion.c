// Waiting for requests, and testing them.
#include "api/calls.h"
#include "api/checks.h"
#include "boot/deaths.h"
#include "p2p/interrupt.h"
#include "p2p/p2p.h"

// How a call treats its requests. PEEK, for MPI_Request_get_status and its kin, tests without freeing them.
enum manner { WAIT, TEST, PEEK };

// A set of requests, some of which may be null or inactive.
struct set {
    struct request **requests;
    int count;
    int first;              // for any: none before it is active
    int next;               // for all: those before it are complete; for any: the one found
    unsigned interruptions; // p2p_interruptions when the set was last searched for failed requests
};

static bool is_active(const struct request *request)
{
    return request && request->active;
}

static void set_empty(struct message_status *message_status)
{
    if (message_status)
        *message_status =
            (struct message_status){.source = MPI_ANY_SOURCE, .tag = MPI_ANY_TAG, .error = MPI_SUCCESS};
}

static status conclude(struct request **request, enum manner manner, struct message_status *message_status)
{
    return manner == PEEK ? request_report(*request, message_status)
                          : request_finish(request, message_status);
}

// ---- One request

status api_wait(struct request **request, struct message_status *message_status)
{
    if (unlikely(!is_active(*request))) {
        set_empty(message_status);
        return OK;
    }
    if (!(*request)->done && p2p_has_rendezvous(*request)) {
        struct wait wait = request_as_wait(*request);
        p2p_wait_for_all(&wait, request, 1);
    }
    request_wait(*request);
    return request_finish(request, message_status);
}

static status test_one(struct request **request, enum manner manner, bool *flag,
                       struct message_status *message_status)
{
    *flag = true;
    if (!is_active(*request)) {
        set_empty(message_status);
        return OK;
    }
    if (!(*request)->done) {
        struct wait wait = request_as_wait(*request);
        *flag = p2p_has_rendezvous(*request) ? p2p_poll(&wait, request, 1) : engine_poll_pending(&wait);
    }
    status result = *flag ? conclude(request, manner, message_status) : OK;
    if (unlikely(status_code(result) == MPIX_ERR_PROC_FAILED_PENDING))
        *flag = false;
    return result;
}

status api_test(struct request **request, bool *flag, struct message_status *message_status)
{
    return test_one(request, TEST, flag, message_status);
}

status api_request_get_status(struct request *request, bool *flag, struct message_status *message_status)
{
    return test_one(&request, PEEK, flag, message_status);
}

// ---- Sets

static void describe_set(void *subject, FILE *out)
{
    enum { SHOWN = 3 };
    const struct set *set = subject;
    int pending = 0;
    for (int i = 0; i < set->count; i++) {
        const struct request *request = set->requests[i];
        if (!is_active(request) || request->done || ++pending > SHOWN)
            continue;
        fputs(pending > 1 ? "; " : "", out);
        request->type->describe(request, out);
    }
    if (pending > SHOWN)
        fprintf(out, "; and %d more", pending - SHOWN);
}

static bool set_is_external(const struct set *set)
{
    for (int i = set->first; i < set->count; i++)
        if (is_active(set->requests[i]) && set->requests[i]->type->external)
            return true;
    return false;
}

static COLD bool one_has_failed(struct set *set)
{
    unsigned interruptions = p2p_interruptions;
    for (int i = 0; i < set->count; i++)
        if (is_active(set->requests[i]) && set->requests[i]->done &&
            status_is_of_recovery(set->requests[i]->error))
            return true;
    set->interruptions = interruptions;
    return false;
}

// A request that fails by a death ends the wait: the others may never complete until the program acts.
static bool all_are_done_or_one_failed(void *subject)
{
    struct set *set = subject;
    while (set->next < set->count && (!set->requests[set->next] || set->requests[set->next]->done))
        set->next++;
    return set->next == set->count ||
           (unlikely(set->interruptions != atomic_load_explicit(&p2p_interruptions, memory_order_relaxed)) &&
            one_has_failed(set));
}

// Also true when none is active; `next` is then MPI_UNDEFINED, as it is while none is done.
static bool any_is_done(void *subject)
{
    struct set *set = subject;
    struct request *const *requests = set->requests;
    int i = set->first, count = set->count;
    while (i < count && !is_active(requests[i]))
        i++;
    set->first = i;
    while (i < count && !(requests[i] && unlikely(requests[i]->done) && requests[i]->active))
        i++;
    set->next = i < count ? i : MPI_UNDEFINED;
    return i < count || set->first == count;
}

static bool await_set(struct set *set, enum manner manner, bool (*is_over)(void *set))
{
    if (is_over(set))
        return true;
    struct wait wait = {.is_over = is_over, .describe = describe_set, .subject = set};
    if (manner != WAIT)
        return p2p_poll(&wait, set->requests, set->count);
    // Poll once first: set_is_external takes a pass over the set, needless if a message is already here.
    if (engine_progress() && is_over(set))
        return true;
    wait.external = set_is_external(set);
    (is_over == any_is_done ? p2p_wait_for_any : p2p_wait_for_all)(&wait, set->requests, set->count);
    return true;
}

// The standard asks for the error fields only if some request failed, but programs read them regardless.
static ALWAYS_INLINE void conclude_one_of_many(struct request **request, enum manner manner,
                                               struct message_status *statuses, int index,
                                               status *first_failure)
{
    status result = conclude(request, manner, statuses ? &statuses[index] : NULL);
    if (statuses)
        statuses[index].error = status_code(result);
    if (unlikely(result) && !*first_failure)
        *first_failure = fail_because(MPI_ERR_IN_STATUS, result);
}

// Requests that are not done stay active, and get MPI_ERR_PENDING.
static NOINLINE status conclude_despite_failures(struct set *set, enum manner manner, bool *flag,
                                                 struct message_status *statuses)
{
    status first_failure = OK;
    for (int i = 0; i < set->count; i++) {
        struct request **request = &set->requests[i];
        *flag &= !is_active(*request) || ((*request)->done && !request_is_suspended(*request));
        if (!is_active(*request))
            set_empty(statuses ? &statuses[i] : NULL);
        else if ((*request)->done)
            conclude_one_of_many(request, manner, statuses, i, &first_failure);
        else if (statuses)
            statuses[i].error = MPI_ERR_PENDING;
    }
    return first_failure;
}

static ALWAYS_INLINE status complete_all(int count, struct request **requests, enum manner manner, bool *flag,
                                         struct message_status *statuses)
{
    if (unlikely(count < 0 || (count > 0 && !requests)))
        return explain_bad_array(count, "requests");
    struct set set = {.requests = requests, .count = count};
    *flag = await_set(&set, manner, all_are_done_or_one_failed);
    if (!*flag)
        return OK;
    if (unlikely(atomic_load_explicit(&p2p_interruptions, memory_order_relaxed)))
        return conclude_despite_failures(&set, manner, flag, statuses);
    status first_failure = OK;
    for (int i = 0; i < count; i++) {
        if (is_active(requests[i]))
            conclude_one_of_many(&requests[i], manner, statuses, i, &first_failure);
        else if (statuses)
            set_empty(&statuses[i]);
    }
    return first_failure;
}

static status complete_any(int count, struct request **requests, enum manner manner, int *index, bool *flag,
                           struct message_status *message_status)
{
    if (unlikely(count < 0 || (count > 0 && !requests)))
        return explain_bad_array(count, "requests");
    // A round of progress is cheaper than a pass over many requests that finds none done.
    if (count > 32)
        engine_progress();
    struct set set = {.requests = requests, .count = count};
    *flag = await_set(&set, manner, any_is_done);
    *index = set.next;
    if (set.next != MPI_UNDEFINED)
        return conclude(&requests[set.next], manner, message_status);
    if (*flag)
        set_empty(message_status);
    return OK;
}

static status complete_some(int count, struct request **requests, enum manner manner, int *outcount,
                            int *indices, struct message_status *statuses)
{
    enum { EXTRA_ROUNDS = 64 };
    if (unlikely(count < 0 || (count > 0 && !requests)))
        return explain_bad_array(count, "requests");
    TRY(check_array(indices, count, "indices"));
    // A round of progress stops at the first completion, so several run, to report all that are ready.
    for (int round = 0; round < EXTRA_ROUNDS && round < count && engine_progress(); round++) {
    }
    struct set set = {.requests = requests, .count = count};
    bool over = await_set(&set, manner, any_is_done);
    *outcount = over && set.next == MPI_UNDEFINED ? MPI_UNDEFINED : 0;
    status first_failure = OK;
    for (int i = set.next; set.next != MPI_UNDEFINED && i < count; i++) {
        if (is_active(requests[i]) && requests[i]->done) {
            indices[*outcount] = i;
            conclude_one_of_many(&requests[i], manner, statuses, (*outcount)++, &first_failure);
        }
    }
    return first_failure;
}

status api_waitall(int count, struct request **array_of_requests, struct message_status *array_of_statuses)
{
    return complete_all(count, array_of_requests, WAIT, &(bool){false}, array_of_statuses);
}

status api_testall(int count, struct request **array_of_requests, bool *flag,
                   struct message_status *array_of_statuses)
{
    return complete_all(count, array_of_requests, TEST, flag, array_of_statuses);
}

status api_request_get_status_all(int count, struct request **array_of_requests, bool *flag,
                                  struct message_status *array_of_statuses)
{
    return complete_all(count, array_of_requests, PEEK, flag, array_of_statuses);
}

status api_waitany(int count, struct request **array_of_requests, int *index,
                   struct message_status *message_status)
{
    return complete_any(count, array_of_requests, WAIT, index, &(bool){false}, message_status);
}

status api_testany(int count, struct request **array_of_requests, int *index, bool *flag,
                   struct message_status *message_status)
{
    return complete_any(count, array_of_requests, TEST, index, flag, message_status);
}

status api_request_get_status_any(int count, struct request **array_of_requests, int *index, bool *flag,
                                  struct message_status *message_status)
{
    return complete_any(count, array_of_requests, PEEK, index, flag, message_status);
}

status api_waitsome(int incount, struct request **array_of_requests, int *outcount, int *array_of_indices,
                    struct message_status *array_of_statuses)
{
    return complete_some(incount, array_of_requests, WAIT, outcount, array_of_indices, array_of_statuses);
}

status api_testsome(int incount, struct request **array_of_requests, int *outcount, int *array_of_indices,
                    struct message_status *array_of_statuses)
{
    return complete_some(incount, array_of_requests, TEST, outcount, array_of_indices, array_of_statuses);
}

status api_request_get_status_some(int incount, struct request **array_of_requests, int *outcount,
                                   int *array_of_indices, struct message_status *array_of_statuses)
{
    return complete_some(incount, array_of_requests, PEEK, outcount, array_of_indices, array_of_statuses);
}
