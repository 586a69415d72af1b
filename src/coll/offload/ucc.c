#include "coll/offload/ucc.h"

#include "base/clock.h"
#include "base/library.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/signals.h"
#include "coll/call.h"
#include "coll/coll.h"
#include "coll/offload/ucc_abi.h"
#include "comm/create.h"

const char *ucc_status_string(int code);
void ucc_get_version(unsigned *major, unsigned *minor, unsigned *release);
int ucc_lib_config_read(const char *prefix, const char *file, void **config);
void ucc_lib_config_release(void *config);
int ucc_init_version(unsigned major, unsigned minor, const struct offload_lib_params *params, void *config,
                     void **library);
int ucc_context_config_read(void *library, const char *file, void **config);
void ucc_context_config_release(void *config);
int ucc_context_create(void *library, const struct offload_context_params *params, void *config,
                       void **context);
int ucc_context_progress(void *context);
int ucc_team_create_post(void **contexts, uint32_t count, const struct offload_team_params *params,
                         void **team);
int ucc_team_create_test(void *team);
int ucc_team_destroy(void *team);
int ucc_collective_init(struct offload_coll_args *args, struct offload_coll_req **request, void *team);
int ucc_collective_post(struct offload_coll_req *request);
int ucc_collective_finalize(struct offload_coll_req *request);

#define UCC_FUNCTIONS(F)                                                                                     \
    F(ucc_status_string)                                                                                     \
    F(ucc_get_version)                                                                                       \
    F(ucc_lib_config_read)                                                                                   \
    F(ucc_lib_config_release)                                                                                \
    F(ucc_init_version)                                                                                      \
    F(ucc_context_config_read)                                                                               \
    F(ucc_context_config_release)                                                                            \
    F(ucc_context_create)                                                                                    \
    F(ucc_context_progress)                                                                                  \
    F(ucc_team_create_post)                                                                                  \
    F(ucc_team_create_test)                                                                                  \
    F(ucc_team_destroy)                                                                                      \
    F(ucc_collective_init)                                                                                   \
    F(ucc_collective_post)                                                                                   \
    F(ucc_collective_finalize)
LIBRARY_FUNCTIONS(ucc, UCC_FUNCTIONS);

static status check(const char *doing, int code)
{
    return code == OFFLOAD_OK
               ? OK
               : fail(MPI_ERR_OTHER, "UCC failed to %s: %s", doing, ucc.ucc_status_string(code));
}

// ---- The context, which is this process's alone and lasts until it exits

static struct {
    void *context;
    int64_t last_posted;
    struct list retired;
    bool making_team;
    int32_t last_id;
} offload = {.retired = EMPTY_LIST(offload.retired)};

static bool poll_context(UNUSED struct source *polled)
{
    ucc.ucc_context_progress(offload.context);
    return false;
}

// UCC cannot wake a sleeping rank, so sleeps start short and grow with the time since the last collective.
static bool arm_context(UNUSED struct source *polled)
{
    engine_limit_sleep(smaller((clock_now() - offload.last_posted) / 16, 10 * MILLISECOND));
    return true;
}

static status open_context(void)
{
    static struct source source = {.poll = poll_context, .arm = arm_context};
    // UCC's other modes tie the context to one thread, but any thread that makes progress may poll it.
    struct offload_lib_params params = {.mask = OFFLOAD_LIB_PARAM_FIELD_THREAD_MODE,
                                        .thread_mode = OFFLOAD_THREAD_MULTIPLE};
    unsigned major = 0, minor = 0, release = 0;
    void *config = NULL, *library = NULL;
    TRY(LIBRARY_LOAD(ucc, "libucc.so.1"));
    ucc.ucc_get_version(&major, &minor, &release);
    if (major != 1)
        return fail(MPI_ERR_OTHER, "UCC is version %u.%u.%u, and only 1.x is known", major, minor, release);

    TRY(check("read its settings", ucc.ucc_lib_config_read(NULL, NULL, &config)));
    int code = ucc.ucc_init_version(1, 0, &params, config, &library);
    ucc.ucc_lib_config_release(config);
    TRY(check("start", code));
    TRY(check("read its settings", ucc.ucc_context_config_read(library, NULL, &config)));
    code = ucc.ucc_context_create(library, &(struct offload_context_params){0}, config, &offload.context);
    ucc.ucc_context_config_release(config);
    TRY(check("make a context", code));
    engine_add_source(main_worker, &source);
    return OK;
}

static bool explain_unless_ok(status result)
{
    if (result && settings.explain) {
        SCOPED char *message = format_string("collectives do not use UCC: %s", status_message(result));
        boot_warn(message);
    }
    return !result;
}

static bool has_context(void)
{
    static bool tried, open;
    if (!tried) {
        struct signal_handlers handlers;
        signals_save(&handlers);
        open = explain_unless_ok(open_context());
        signals_restore(&handlers);
    }
    tried = true;
    return open;
}

// ---- Teams

struct team {
    struct list link;
    struct comm *setup; // for UCC's own exchanges, which must not be numbered among the program's calls
    void *handle;
    bool is_used; // all ranks have a handle
};

// Destroys what it can without waiting, since UCC makes or destroys one team at a time. True if none is left.
static bool destroy_retired(void)
{
    list_each_safely(link, &offload.retired) {
        struct team *team = container_of(link, struct team, link);
        if (team->handle && (offload.making_team || ucc.ucc_team_destroy(team->handle) == OFFLOAD_INPROGRESS))
            return false;
        list_remove(link);
        comm_free(team->setup);
        free(team);
    }
    return true;
}

void offload_close(struct coll_state *state)
{
    if (state->team) {
        list_append(&offload.retired, &state->team->link);
        destroy_retired();
    }
}

static int start_exchange(void *mine, void *all, size_t bytes, void *setup, void **request)
{
    struct collective call = {.comm = setup,
                              .kind = COLL_ALLGATHER,
                              .form = FORM_NONBLOCKING,
                              .root = NO_ROOT,
                              .bytes = (int64_t)bytes,
                              .send = side_of_bytes(mine, (int64_t)bytes),
                              .receive = side_of_bytes(all, (int64_t)bytes)};
    return collective_begin(&call, (struct request **)request) ? OFFLOAD_ERR_NO_MESSAGE : OFFLOAD_OK;
}

static int test_exchange(void *subject)
{
    struct request *request = subject;
    struct wait wait = request_as_wait(request);
    if (!engine_poll(&wait))
        return OFFLOAD_INPROGRESS;
    return request->error ? OFFLOAD_ERR_NO_MESSAGE : OFFLOAD_OK;
}

static int free_exchange(void *request)
{
    request_abandon(request);
    return OFFLOAD_OK;
}

static status create_team(struct team *team, int id)
{
    struct comm *setup = team->setup;
    struct offload_team_params params = {.mask = OFFLOAD_TEAM_PARAM_FIELD_EP |
                                                 OFFLOAD_TEAM_PARAM_FIELD_EP_RANGE |
                                                 OFFLOAD_TEAM_PARAM_FIELD_OOB | OFFLOAD_TEAM_PARAM_FIELD_ID,
                                         .ep = (uint64_t)setup->rank,
                                         .ep_range = OFFLOAD_COLLECTIVE_EP_RANGE_CONTIG,
                                         .oob = {start_exchange, test_exchange, free_exchange, setup,
                                                 (uint32_t)setup->size, (uint32_t)setup->rank},
                                         .id = (uint64_t)id};
    void *handle = NULL;
    int code = ucc.ucc_team_create_post(&offload.context, 1, &params, &handle);
    if (code == OFFLOAD_OK)
        while ((code = ucc.ucc_team_create_test(handle)) == OFFLOAD_INPROGRESS)
            engine_progress();
    TRY(check("make a team", code));
    team->handle = handle;
    return OK;
}

// The maximum of `value` over the ranks, or INT32_MAX if one is not willing.
static int32_t max_if_willing(struct team *team, bool willing, int32_t value)
{
    int32_t highest = willing ? value : INT32_MAX;
    return coll_allreduce(&highest, 1, TYPE_INT32_T, OP_MAX, team->setup) ? INT32_MAX : highest;
}

// Either every rank ends up using the team, or none does.
static NOINLINE void set_up_team(struct coll_state *state)
{
    struct team *team = allocate_zeroed(1, sizeof *team);
    team->setup = comm_duplicate(state->comm);
    state->team = team;
    bool willing = !offload.making_team && has_context() && destroy_retired();
    offload.making_team |= willing;
    int32_t id = max_if_willing(team, willing, offload.last_id + 1);
    if (id <= TEAM_ID_MAX) {
        offload.last_id = id;
        team->is_used = max_if_willing(team, explain_unless_ok(create_team(team, id)), 0) == 0;
    }
    offload.making_team &= !willing;
}

// ---- Calls

static bool find_operation(const struct op *op, int *found)
{
    static const enum builtin_op known[] = {
        [OFFLOAD_OP_SUM] = OP_SUM,   [OFFLOAD_OP_PROD] = OP_PROD, [OFFLOAD_OP_MAX] = OP_MAX,
        [OFFLOAD_OP_MIN] = OP_MIN,   [OFFLOAD_OP_LAND] = OP_LAND, [OFFLOAD_OP_LOR] = OP_LOR,
        [OFFLOAD_OP_LXOR] = OP_LXOR, [OFFLOAD_OP_BAND] = OP_BAND, [OFFLOAD_OP_BOR] = OP_BOR,
        [OFFLOAD_OP_BXOR] = OP_BXOR};
    for (*found = 0; *found < (int)LENGTH(known); ++*found)
        if (op == &builtin_ops[known[*found]])
            return true;
    return false;
}

static bool find_datatype(const struct datatype *element, uint64_t *found)
{
    bool is_integer = element->arithmetic == ARITHMETIC_SIGNED || element->arithmetic == ARITHMETIC_UNSIGNED;
    uint64_t steps = (uint64_t)__builtin_ctzll((uint64_t)element->size) * DATATYPE_STEP;
    if (is_integer)
        *found = (element->arithmetic == ARITHMETIC_SIGNED ? OFFLOAD_DT_INT8 : OFFLOAD_DT_UINT8) + steps;
    else
        *found = element->size == sizeof(float) ? OFFLOAD_DT_FLOAT32 : OFFLOAD_DT_FLOAT64;
    return element->size <= 8 &&
           (is_integer || (element->arithmetic == ARITHMETIC_REAL && element->size >= 4));
}

// Fills in `args` but for the buffers, or returns false if UCC lacks the call. It looks at nothing that may
// differ between ranks, such as a datatype's layout.
static bool translate(const struct collective *call, struct offload_coll_args *args)
{
    static const int kinds[COLL_KINDS] = {
        [COLL_BARRIER] = OFFLOAD_COLL_TYPE_BARRIER,     [COLL_BCAST] = OFFLOAD_COLL_TYPE_BCAST,
        [COLL_REDUCE] = OFFLOAD_COLL_TYPE_REDUCE,       [COLL_ALLREDUCE] = OFFLOAD_COLL_TYPE_ALLREDUCE,
        [COLL_ALLGATHER] = OFFLOAD_COLL_TYPE_ALLGATHER, [COLL_ALLTOALL] = OFFLOAD_COLL_TYPE_ALLTOALL};
    uint64_t datatype = OFFLOAD_DT_UINT8, count = (uint64_t)call->bytes, ranks = (uint64_t)call->comm->size;
    args->coll_type = kinds[call->kind];
    if (!args->coll_type || (call->bytes == 0 && call->kind != COLL_BARRIER))
        return false;
    if (call->op && !(find_operation(call->op, &args->op) && find_datatype(reduction_type(call), &datatype)))
        return false;
    if (call->op)
        count /= (uint64_t)reduction_type(call)->size;
    args->root = (uint64_t)larger(call->root, 0);
    args->src = args->dst = (struct offload_coll_buffer_info){
        .count = count, .datatype = datatype, .mem_type = OFFLOAD_MEMORY_TYPE_HOST};
    args->src.count *= call->kind == COLL_ALLTOALL ? ranks : 1;
    args->dst.count *= call->kind == COLL_ALLTOALL || call->kind == COLL_ALLGATHER ? ranks : 1;
    return true;
}

// A side as UCC needs it: `blocks` blocks of `each` bytes in one run, which is the program's own or a copy.
struct flat_side {
    const struct side *side;
    int blocks;
    int64_t each;
    char *copy;
};

static status flatten(struct scratch_pool *pool, struct flat_side *flat, bool must_copy, void **run)
{
    struct buffer first = side_locate(flat->side);
    *run = first.base;
    if (flat->blocks == 0 || (!must_copy && !first.layout && first.bytes == flat->each))
        return OK;
    TRY(scratch_take(pool, flat->blocks * flat->each, &flat->copy));
    *run = flat->copy;
    return OK;
}

static void copy_blocks(const struct flat_side *flat, bool from_program)
{
    for (int i = 0; flat->copy && i < flat->blocks; i++) {
        struct buffer own = side_locate_block(flat->side, i),
                      copy = buffer_of_bytes(flat->copy + i * flat->each, flat->each);
        buffer_copy(from_program ? &copy : &own, from_program ? &own : &copy);
    }
}

struct posted {
    const struct collective *call;
    struct offload_coll_req *request;
};

static bool is_over(void *subject)
{
    return ((struct posted *)subject)->request->status <= OFFLOAD_OK;
}

static void describe(void *subject, FILE *out)
{
    const struct collective *call = ((struct posted *)subject)->call;
    signature_describe(call->signature, call->comm, call->sequence, out);
    fputs(", in UCC", out);
}

// UCC's messages carry no signature, so each rank sends its own to the next rank as a query.
static status run(const struct collective *call, struct offload_coll_args *args)
{
    struct comm *comm = call->comm;
    struct posted posted = {call, NULL};
    TRY(check("prepare the collective",
              ucc.ucc_collective_init(args, &posted.request, state_of(call)->team->handle)));
    int code = ucc.ucc_collective_post(posted.request);
    check_query(comm, (comm->rank + 1) % comm->size, call->sequence, call->signature);
    if (code == OFFLOAD_OK) {
        offload.last_posted = clock_now();
        engine_wait(&(struct wait){is_over, describe, &posted, .external = true});
        code = posted.request->status;
    }
    ucc.ucc_collective_finalize(posted.request);
    return check("run the collective", code);
}

// A broadcast has only a source, and a reduction in place only a destination.
static status run_flat(const struct collective *call, struct flat_side *send, struct flat_side *receive)
{
    bool is_bcast = call->kind == COLL_BCAST, in_place = call->op && call->in_place;
    bool only_sends = is_bcast && call->root == call->comm->rank;
    struct scratch_pool *pool = &state_of(call)->scratch;
    struct offload_coll_args args = {.mask = OFFLOAD_COLL_ARGS_FIELD_FLAGS,
                                     .flags = in_place ? OFFLOAD_COLL_ARGS_FLAG_IN_PLACE : 0};
    translate(call, &args);
    if (is_bcast || in_place)
        send->blocks = 0;
    TRY(flatten(pool, send, call->in_place, &args.src.buffer));
    TRY(flatten(pool, receive, false, is_bcast ? &args.src.buffer : &args.dst.buffer));
    copy_blocks(in_place || only_sends ? receive : send, true);
    TRY(run(call, &args));
    if (!only_sends)
        copy_blocks(receive, false);
    return OK;
}

// ---- The backend

// Only preparing a collective shows whether UCC has an algorithm for it. Its answer is the same on every
// rank.
static bool supports(const struct collective *call, UNUSED const struct rule *rule)
{
    struct coll_state *state = state_of(call);
    struct offload_coll_args args = {0};
    struct offload_coll_req *trial = NULL;
    char never_touched[2];
    if (!translate(call, &args))
        return false;
    if (!state->team)
        set_up_team(state);
    args.src.buffer = &never_touched[0];
    args.dst.buffer = &never_touched[1];
    if (!state->team->is_used || ucc.ucc_collective_init(&args, &trial, state->team->handle) != OFFLOAD_OK)
        return false;
    ucc.ucc_collective_finalize(trial);
    return true;
}

static status start(const struct collective *call, UNUSED const struct rule *rule,
                    UNUSED struct request **request)
{
    struct comm *comm = call->comm;
    bool to_all = call->kind == COLL_ALLTOALL, from_all = to_all || call->kind == COLL_ALLGATHER;
    bool receives = call->kind != COLL_REDUCE || call->root == comm->rank;
    struct flat_side send = {&call->send, to_all ? comm->size : 1, call->bytes, NULL};
    struct flat_side receive = {&call->receive, from_all ? comm->size : receives, call->bytes, NULL};
    TRY(state_of(call)->abort);
    status result = run_flat(call, &send, &receive);
    scratch_give_back(&state_of(call)->scratch, send.copy);
    scratch_give_back(&state_of(call)->scratch, receive.copy);
    return result;
}

// UCC cannot cancel a collective, and the next would match its stray messages. So an abort ends the job.
static bool abort_call(struct coll_state *state, UNUSED uint64_t sequence, status failure)
{
    if (state->team && state->team->is_used)
        boot_abort(1, status_message(failure));
    return false;
}

const struct backend offload_backend = {"ucc", supports, start, abort_call};
