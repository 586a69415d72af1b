// A seeded random MPI program. Every byte that it receives, and every byte around those, is compared with an
// image worked out beforehand.
//
// A program is a series of steps. All ranks draw a step's plan from the same numbers, and draw the rest for
// themselves: datatypes, calls, pauses, and when to complete a request. All ranks start the steps in one
// order, and wait only for what the others start without waiting for them. So no program can deadlock.
//
// FIRST_SEED and SEEDS in the environment choose other programs.
#pragma once

#include "check.h"

#include <sched.h>
#include <unistd.h>

enum { STEPS = 100, COMMS = 3, RANKS_MAX = 32, MESSAGES_MAX = 24, TAGS = 3, BACKLOG = 12, MARGIN = 32 };

// Unsigned numbers of `width` bytes that lie `stride` bytes apart, between two margins.
struct array {
    unsigned char *memory, *image, *base;
    size_t bytes;
    int width, stride;
    MPI_Datatype type;
};

struct operation {
    int step;
    struct array in, out;
};

struct program {
    int seed, step;
    uint64_t plan, own; // the two streams of numbers
    uint64_t salt;      // of the step's data
    MPI_Comm comms[COMMS], comm;
    int rank, size; // in `comm`
    int pending;
    struct operation operations[BACKLOG + 2 * MESSAGES_MAX];
    MPI_Request requests[BACKLOG + 2 * MESSAGES_MAX];
};

static uint64_t scramble(uint64_t a, uint64_t b)
{
    for (int round = 0; round < 2; round++) {
        a = (a ^ b ^ a >> 31) * 0xa0761d6478bd642fU + 1;
        a ^= a >> 29;
    }
    return a;
}

static int draw(uint64_t *stream, int limit)
{
    return (int)random_below(stream, (uint64_t)limit);
}

// Protocols change at powers of two, so many sizes lie right beside one.
static int draw_count(struct program *p, int width, int parts)
{
    int bytes = 1 << draw(&p->plan, draw(&p->plan, 8) ? 14 : 21);
    bytes = draw(&p->plan, 2) ? draw(&p->plan, bytes + 1) : bytes + width * (draw(&p->plan, 3) - 1);
    return bytes > 0 ? bytes / width / (bytes > 1 << 17 ? parts : 1) : 0;
}

static int draw_width(struct program *p)
{
    return (int[]){1, 4, 8, 8}[draw(&p->plan, 4)];
}

// Some pauses outlast a waiter's spinning, and some its yielding.
static void pause_perhaps(struct program *p)
{
    if (draw(&p->own, 40) == 0)
        usleep((useconds_t)draw(&p->own, draw(&p->own, 4) ? 200 : 5000));
}

// ---- Data

static MPI_Datatype unsigned_type(int width)
{
    return width == 1 ? MPI_UINT8_T : width == 4 ? MPI_UINT32_T : MPI_UINT64_T;
}

static struct array array_new(struct program *p, int count, int width, int may_have_gaps)
{
    struct array array = {.width = width, .stride = width, .type = unsigned_type(width)};
    if (may_have_gaps && draw(&p->own, 4) == 0) {
        array.stride *= 1 + draw(&p->own, 3);
        MPI_Type_create_resized(array.type, 0, array.stride, &array.type);
        MPI_Type_commit(&array.type);
    }
    size_t front = MARGIN + (size_t)(width * draw(&p->own, 8));
    array.bytes = front + (size_t)count * (size_t)array.stride + MARGIN;
    array.memory = memset(malloc(array.bytes), 0xee, array.bytes);
    array.image = memset(malloc(array.bytes), 0xee, array.bytes);
    array.base = array.memory + front;
    return array;
}

// The numbers that `source` has in this step for `subject`, which is a rank or a message.
static uint64_t series_of(const struct program *p, int source, int subject)
{
    return scramble(p->salt, (uint64_t)source << 16 | (uint64_t)subject);
}

static uint64_t number_in(uint64_t series, int index)
{
    uint64_t product = (series | 1) * (uint64_t)(index + 1);
    return product ^ product >> 37;
}

static void expect_number(const struct array *array, int index, uint64_t number)
{
    unsigned char *at = array->image + (array->base - array->memory) + (size_t)index * (size_t)array->stride;
    array->width == 1   ? memcpy(at, &number, 1)
    : array->width == 4 ? memcpy(at, &number, 4)
                        : memcpy(at, &number, 8);
}

static void expect_series(const struct array *array, int start, int count, uint64_t series)
{
    for (int i = 0; i < count; i++)
        expect_number(array, start + i, number_in(series, i));
}

// What is sent must still be there afterwards.
static void fill_from_image(const struct array *array)
{
    memcpy(array->memory, array->image, array->bytes);
}

static void check_and_free(const struct program *p, int step, struct array *array)
{
    if (!array->memory)
        return;
    if (memcmp(array->memory, array->image, array->bytes) != 0) {
        size_t at = 0;
        while (array->memory[at] == array->image[at])
            at++;
        fail_test(__LINE__, "seed %d, step %d: byte %td of %zu is %#x, and should be %#x", p->seed, step,
                  array->memory + at - array->base, array->bytes, array->memory[at], array->image[at]);
    }
    if (array->type != unsigned_type(array->width))
        MPI_Type_free(&array->type);
    free(array->memory);
    free(array->image);
}

// ---- Requests

// The operation is checked once this request is complete, which a blocking call leaves null.
static MPI_Request *add_operation(struct program *p, struct array in, struct array out)
{
    p->operations[p->pending] = (struct operation){p->step, in, out};
    p->requests[p->pending] = MPI_REQUEST_NULL;
    return &p->requests[p->pending++];
}

static void complete_one(struct program *p)
{
    int index = draw(&p->own, p->pending), any = MPI_UNDEFINED, how = draw(&p->own, 4);
    if (how == 0)
        MPI_Waitany(p->pending, p->requests, &any, MPI_STATUS_IGNORE);
    index = any == MPI_UNDEFINED ? index : any;
    for (int done = how != 1; !done; sched_yield())
        MPI_Test(&p->requests[index], &done, MPI_STATUS_IGNORE);
    MPI_Wait(&p->requests[index], MPI_STATUS_IGNORE);
    if (p->requests[index] != MPI_REQUEST_NULL)
        MPI_Request_free(&p->requests[index]);
    struct operation *operation = &p->operations[index];
    check_and_free(p, operation->step, &operation->in);
    check_and_free(p, operation->step, &operation->out);
    *operation = p->operations[--p->pending];
    p->requests[index] = p->requests[p->pending];
}

// ---- Messages

// A tag names its source, so that even a receive from any source has only one right match.
struct message {
    int source, destination, tag, count, width, is_received;
};

static int draw_messages(struct program *p, struct message *messages)
{
    int count = 1 + draw(&p->plan, MESSAGES_MAX), ranks = 1 + draw(&p->plan, p->size);
    for (struct message *m = messages; m < messages + count; m++) {
        *m = (struct message){.source = draw(&p->plan, p->size)};
        m->destination = (p->step + draw(&p->plan, ranks)) % p->size;
        m->tag = m->source * TAGS + draw(&p->plan, TAGS);
        m->width = draw_width(p);
        m->count = draw_count(p, m->width, 2);
    }
    return count;
}

static struct array array_for(struct program *p, const struct message *messages, int number, int spare)
{
    const struct message *m = &messages[number];
    struct array array = array_new(p, m->count + spare, m->width, 1);
    expect_series(&array, 0, m->count, series_of(p, m->source, number));
    return array;
}

static void send_message(struct program *p, const struct message *messages, int number, int may_block)
{
    const struct message *m = &messages[number];
    struct array in = array_for(p, messages, number, 0);
    MPI_Request *request = add_operation(p, in, (struct array){0});
    int how = draw(&p->own, 6);
    fill_from_image(&in);
    if (may_block && how < 5)
        (how ? MPI_Send : MPI_Ssend)(in.base, m->count, in.type, m->destination, m->tag, p->comm);
    else
        (how == 0   ? MPI_Issend
         : how == 1 ? MPI_Send_init
                    : MPI_Isend)(in.base, m->count, in.type, m->destination, m->tag, p->comm, request);
    if (!may_block && how == 1)
        MPI_Start(request);
}

// Asks for that message, and so gets the oldest of its source's that the same receive would match.
static void receive_message(struct program *p, struct message *messages, int number, int may_block)
{
    int wildcard = draw(&p->own, 3), how = may_block ? draw(&p->own, 4) : 0, spare = draw(&p->own, 3);
    int source = wildcard == 1 ? MPI_ANY_SOURCE : messages[number].source;
    int tag = wildcard == 2 ? MPI_ANY_TAG : messages[number].tag;
    struct message *m = messages;
    while (m->is_received || m->destination != p->rank ||
           (tag == MPI_ANY_TAG ? m->source != source : m->tag != tag))
        m++;
    m->is_received = 1;
    struct array out = array_for(p, messages, (int)(m - messages), spare);
    MPI_Request *request = add_operation(p, (struct array){0}, out);
    MPI_Status status;
    MPI_Message matched;
    int count = -1;
    if (how == 0) {
        MPI_Irecv(out.base, m->count + spare, out.type, source, tag, p->comm, request);
        return;
    }
    if (how == 1) {
        MPI_Mprobe(source, tag, p->comm, &matched, &status);
        MPI_Imrecv(out.base, m->count + spare, out.type, &matched, request);
    } else {
        MPI_Recv(out.base, m->count + spare, out.type, source, tag, p->comm, &status);
    }
    MPI_Get_count(&status, out.type, &count);
    if (count != m->count || status.MPI_SOURCE != m->source || status.MPI_TAG != m->tag)
        fail_test(__LINE__,
                  "seed %d, step %d: got %d elements with tag %d from %d, and not %d with %d from %d",
                  p->seed, p->step, count, status.MPI_TAG, status.MPI_SOURCE, m->count, m->tag, m->source);
}

static void receive_in_any_order(struct program *p, struct message *messages, int count, int most,
                                 int may_block)
{
    for (; most > 0; most--) {
        int choices[MESSAGES_MAX], left = 0;
        for (int i = 0; i < count; i++)
            if (messages[i].destination == p->rank && !messages[i].is_received)
                choices[left++] = i;
        if (left == 0)
            return;
        receive_message(p, messages, choices[draw(&p->own, left)], may_block);
    }
}

static void step_messages_at_once(struct program *p)
{
    struct message messages[MESSAGES_MAX];
    int count = draw_messages(p, messages);
    receive_in_any_order(p, messages, count, draw(&p->own, 4), 0);
    for (int i = 0; i < count; i++)
        if (messages[i].source == p->rank)
            send_message(p, messages, i, 0);
    pause_perhaps(p);
    receive_in_any_order(p, messages, count, count, 1);
}

// Every rank takes these in the plan's order, so even sends may block.
static void step_messages_in_order(struct program *p)
{
    struct message messages[MESSAGES_MAX];
    for (int count = draw_messages(p, messages), i = 0; i < count; i++) {
        if (messages[i].source == p->rank)
            send_message(p, messages, i, messages[i].destination != p->rank);
        if (messages[i].destination == p->rank)
            receive_message(p, messages, i, 1);
    }
}

// ---- Collectives

#define COLLECTIVE(name, nonblocking_name, ...)                                                              \
    do {                                                                                                     \
        MPI_Request *request = add_operation(p, in, out);                                                    \
        int form = draw(&p->plan, 6);                                                                        \
        if (form == 0 && MPI_##name##_init(__VA_ARGS__, p->comm, MPI_INFO_NULL, request) == MPI_SUCCESS)     \
            MPI_Start(request);                                                                              \
        else if (form == 1)                                                                                  \
            MPI_##nonblocking_name(__VA_ARGS__, p->comm, request);                                           \
        else                                                                                                 \
            MPI_##name(__VA_ARGS__, p->comm);                                                                \
    } while (0)

static void step_broadcast(struct program *p)
{
    int root = draw(&p->plan, p->size), width = draw_width(p), count = draw_count(p, width, 1);
    struct array in = {0}, out = array_new(p, count, width, 1);
    expect_series(&out, 0, count, series_of(p, root, 0));
    if (p->rank == root)
        fill_from_image(&out);
    COLLECTIVE(Bcast, Ibcast, out.base, count, out.type, root);
}

static void step_move(struct program *p)
{
    enum { GATHER, SCATTER, ALLGATHER, ALLTOALL, ALLTOALLV, KINDS };
    int kind = draw(&p->plan, KINDS), root = draw(&p->plan, p->size), width = draw_width(p);
    int count = draw_count(p, width, p->size), sent[RANKS_MAX], received[RANKS_MAX], starts[RANKS_MAX];
    int has_one_block = kind == GATHER || kind == ALLGATHER;
    struct array in = array_new(p, count * p->size, width, 1), out = array_new(p, count * p->size, width, 1);
    for (int other = 0; other < p->size; other++) {
        int is_uneven = kind == ALLTOALLV;
        sent[other] = is_uneven ? (int)(series_of(p, p->rank, other) % (count + 1U)) : count;
        received[other] = is_uneven ? (int)(series_of(p, other, p->rank) % (count + 1U)) : count;
        starts[other] = count * (is_uneven ? p->size - 1 - other : other);
        expect_series(&in, starts[other], sent[other], series_of(p, p->rank, other));
        if ((kind != GATHER || p->rank == root) && (kind != SCATTER || other == root))
            expect_series(&out, kind == SCATTER ? 0 : starts[other], received[other],
                          series_of(p, other, has_one_block ? 0 : p->rank));
    }
    fill_from_image(&in);
    if (kind == GATHER)
        COLLECTIVE(Gather, Igather, in.base, count, in.type, out.base, count, out.type, root);
    else if (kind == SCATTER)
        COLLECTIVE(Scatter, Iscatter, in.base, count, in.type, out.base, count, out.type, root);
    else if (kind == ALLGATHER)
        COLLECTIVE(Allgather, Iallgather, in.base, count, in.type, out.base, count, out.type);
    else if (kind == ALLTOALL)
        COLLECTIVE(Alltoall, Ialltoall, in.base, count, in.type, out.base, count, out.type);
    else if (add_operation(p, in, out)) // blocking, since the counts are on the stack
        MPI_Alltoallv(in.base, sent, starts, in.type, out.base, received, starts, out.type, p->comm);
}

static void step_reduce(struct program *p)
{
    enum { REDUCE, ALLREDUCE, SCAN, REDUCE_SCATTER, KINDS };
    int kind = draw(&p->plan, KINDS), root = draw(&p->plan, p->size), width = draw_width(p);
    int adds = draw(&p->plan, 2), count = draw_count(p, width, p->size),
        blocks = kind == REDUCE_SCATTER ? p->size : 1;
    int in_place = kind != REDUCE_SCATTER && draw(&p->plan, 3) == 0,
        has_result = kind != REDUCE || p->rank == root;
    struct array in = array_new(p, count * blocks, width, 0), out = array_new(p, count, width, 0);
    uint64_t series[RANKS_MAX] = {0};
    for (int other = 0; other < p->size; other++)
        series[other] = series_of(p, other, 0);
    expect_series(&in, 0, count * blocks, series[p->rank]);
    fill_from_image(&in);
    for (int i = 0, first = blocks > 1 ? p->rank * count : 0; has_result && i < count; i++) {
        uint64_t result = 0;
        for (int other = kind == SCAN ? p->rank : p->size - 1; other >= 0; other--)
            result = adds ? result + number_in(series[other], first + i)
                          : result ^ number_in(series[other], first + i);
        expect_number(&out, i, result);
    }
    const void *from = in.base;
    if (in_place && has_result) {
        memcpy(out.base, in.base, (size_t)count * (size_t)width);
        from = MPI_IN_PLACE;
    }
    MPI_Op op = adds ? MPI_SUM : MPI_BXOR;
    if (kind == REDUCE)
        COLLECTIVE(Reduce, Ireduce, from, out.base, count, in.type, op, root);
    else if (kind == ALLREDUCE)
        COLLECTIVE(Allreduce, Iallreduce, from, out.base, count, in.type, op);
    else if (kind == SCAN)
        COLLECTIVE(Scan, Iscan, from, out.base, count, in.type, op);
    else
        COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, from, out.base, count, in.type, op);
}

static void step_barrier(struct program *p)
{
    MPI_Barrier(p->comm);
}

// ---- Windows and communicators

// A window has two blocks. The previous rank puts into the first, and all ranks add into rank 0's second.
static void step_window(struct program *p)
{
    int width = draw_width(p), count = draw_count(p, width, p->size), next = (p->rank + 1) % p->size;
    int allocates = draw(&p->plan, 2), fences = draw(&p->plan, 2);
    size_t bytes = 2 * (size_t)count * (size_t)width;
    struct array in = array_new(p, count, width, 1), out = array_new(p, 2 * count, width, 0);
    MPI_Win win;
    void *memory = out.base;
    if (allocates)
        MPI_Win_allocate((MPI_Aint)bytes, width, MPI_INFO_NULL, p->comm, &memory, &win);
    else
        MPI_Win_create(memory, (MPI_Aint)bytes, width, MPI_INFO_NULL, p->comm, &win);
    memset(memory, 0, bytes);
    expect_series(&in, 0, count, series_of(p, p->rank, 0));
    fill_from_image(&in);
    fences ? MPI_Win_fence(0, win) : MPI_Barrier(p->comm);
    for (int adds = 0; adds < 2; adds++) {
        pause_perhaps(p);
        if (!fences)
            MPI_Win_lock(draw(&p->own, 2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, adds ? 0 : next, 0, win);
        if (adds)
            MPI_Accumulate(in.base, count, in.type, 0, count, count, out.type, MPI_SUM, win);
        else
            MPI_Put(in.base, count, in.type, next, 0, count, out.type, win);
        if (!fences)
            MPI_Win_unlock(adds ? 0 : next, win);
    }
    fences ? MPI_Win_fence(0, win) : MPI_Barrier(p->comm);
    memmove(out.base, memory, bytes);
    MPI_Win_free(&win);
    expect_series(&out, 0, count, series_of(p, (p->rank + p->size - 1) % p->size, 0));
    for (int i = 0; i < count; i++) {
        uint64_t sum = 0;
        for (int other = 0; p->rank == 0 && other < p->size; other++)
            sum += number_in(series_of(p, other, 0), i);
        expect_number(&out, count + i, sum);
    }
    add_operation(p, in, out);
}

// The first communicator has all ranks, and stays. Another is freed, perhaps with requests still pending.
static void step_split(struct program *p)
{
    MPI_Comm *replaced = &p->comms[1 + draw(&p->plan, COMMS - 1)];
    int colours = 1 + draw(&p->plan, 3), colour = draw(&p->own, colours);
    MPI_Comm_free(replaced);
    MPI_Comm_split(p->comms[0], colour, draw(&p->own, size), replaced);
}

// ---- Programs

// Collective. Takes over `comm`, which has all the ranks.
static void run_program(int seed, MPI_Comm comm)
{
    static void (*const steps[])(struct program *) = {step_messages_at_once,
                                                      step_messages_at_once,
                                                      step_messages_in_order,
                                                      step_messages_in_order,
                                                      step_broadcast,
                                                      step_broadcast,
                                                      step_move,
                                                      step_move,
                                                      step_move,
                                                      step_reduce,
                                                      step_reduce,
                                                      step_reduce,
                                                      step_barrier,
                                                      step_window,
                                                      step_split};
    struct program program = {.seed = seed, .comms = {comm}}, *p = &program;
    EXPECT(size <= RANKS_MAX);
    for (int i = 1; i < COMMS; i++)
        MPI_Comm_dup(comm, &p->comms[i]);
    for (; p->step < STEPS; p->step++) {
        p->plan = p->salt = scramble((uint64_t)seed << 32, (uint64_t)p->step);
        p->own = scramble(p->plan, (uint64_t)rank + 1);
        p->comm = p->comms[draw(&p->plan, COMMS)];
        MPI_Comm_rank(p->comm, &p->rank);
        MPI_Comm_size(p->comm, &p->size);
        pause_perhaps(p);
        steps[draw(&p->plan, sizeof steps / sizeof *steps)](p);
        for (int kept = p->step == STEPS - 1 ? 0 : draw(&p->own, BACKLOG); p->pending > kept;)
            complete_one(p);
    }
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_free(&p->comms[i]);
}

static int number_from(const char *variable, int otherwise)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}
