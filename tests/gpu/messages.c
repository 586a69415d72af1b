// Messages between every two kinds of memory, around a ring of two ranks or more.
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "gpu.h"

#include <pthread.h>

enum { LONG = 450001, MEDIUM = 30011 }; // integers: several staging chunks, and just past the eager limit

static void pass(const void *out, void *in, int count)
{
    MPI_Sendrecv(out, count, MPI_INT, NEXT, 0, in, count, MPI_INT, PREVIOUS, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

// Inside larger allocations, whose other bytes must stay.
static void pass_between(enum memory from, enum memory to, int count)
{
    struct array out = array_new(from, (size_t)count + 1, rank), in = array_new(to, (size_t)count + 7, -1);
    pass(out.at, in.at + 3, count);
    array_expect(&in, 3, (size_t)count, PREVIOUS);
    ARRAY_END(&in);
    ARRAY_END(&out);
}

TEST(a_driver_is_noticed_when_it_is_loaded_after_messages_and_other_libraries)
{
    int in = -1;
    for (int round = 0; round < 3; round++) {
        void *other = dlopen("libresolv.so.2", RTLD_NOW);
        pass(&rank, &in, 1);
        EXPECT(other && dlclose(other) == 0);
        pass(&rank, &in, 1);
    }
    pass_between(DEVICE, DEVICE, 2);
}

TEST(every_kind_of_memory_sends_to_every_other)
{
    static const int counts[] = {0, 1, 60, 16384, MEDIUM};
    for (enum memory from = HOST; from < MEMORIES; from++)
        for (enum memory to = HOST; to < MEMORIES; to++)
            for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
                pass_between(from, to, counts[i]);
}

TEST(long_messages_cross_many_chunks)
{
    pass_between(DEVICE, DEVICE, LONG);
    pass_between(DEVICE, HOST, LONG);
    pass_between(HOST, DEVICE, LONG);
    pass_between(MANAGED, POOLED, LONG);
}

// Blocks of one to three integers, and where each integer lies.
enum form { CONTIGUOUS, STRIDED, BACKWARDS, RECORDS, IRREGULAR, FORMS };

static MPI_Datatype type_of_form(enum form form, int count, int *places)
{
    int *lengths = malloc((size_t)count * sizeof(int)), *starts = malloc((size_t)count * sizeof(int));
    int blocks = 0, end = 2;
    uint64_t seed = 5;
    for (int done = 0; done < count; blocks++) {
        int length = form == RECORDS     ? 1 + blocks % 2
                     : form == IRREGULAR ? 1 + (int)random_below(&seed, 3)
                                         : 3;
        int gap = form == CONTIGUOUS ? 0 : form == IRREGULAR ? (int)random_below(&seed, 3) : 1;
        lengths[blocks] = length < count - done ? length : count - done;
        starts[blocks] = form == BACKWARDS ? 3 * count + 1 - end : end;
        end += length + gap;
        for (int i = 0; i < lengths[blocks]; i++)
            places[done++] = starts[blocks] + i;
    }
    MPI_Datatype type;
    MPI_Type_indexed(blocks, lengths, starts, MPI_INT, &type);
    MPI_Type_commit(&type);
    free(lengths);
    free(starts);
    return type;
}

static void pass_forms(enum form sent, enum form received, int count, int to, int from)
{
    int *out_places = calloc((size_t)count, sizeof(int)), *in_places = calloc((size_t)count, sizeof(int));
    MPI_Datatype out_type = type_of_form(sent, count, out_places);
    MPI_Datatype in_type = type_of_form(received, count, in_places);
    struct array out = array_new(DEVICE, 3 * (size_t)count + 8, rank), in = array_new(DEVICE, out.count, -1);
    MPI_Request requests[2];
    MPI_Isend(out.at, 1, out_type, to, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(in.at, 1, in_type, from, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Type_free(&out_type);
    MPI_Type_free(&in_type);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++)
        in.expected[in_places[i]] = value_at(from, (size_t)out_places[i]);
    ARRAY_END(&in);
    ARRAY_END(&out);
    free(out_places);
    free(in_places);
}

TEST(derived_datatypes_leave_their_gaps_alone)
{
    for (enum form form = CONTIGUOUS; form < FORMS; form++) {
        pass_forms(form, (form + 1) % FORMS, 50, NEXT, PREVIOUS);
        pass_forms(form, CONTIGUOUS, MEDIUM, NEXT, PREVIOUS);
        pass_forms(STRIDED, form, MEDIUM, NEXT, PREVIOUS);
    }
    pass_forms(STRIDED, RECORDS, LONG / 3, NEXT, PREVIOUS);
}

TEST(a_rank_sends_to_itself)
{
    pass_forms(CONTIGUOUS, CONTIGUOUS, 9, rank, rank);
    pass_forms(STRIDED, CONTIGUOUS, MEDIUM, rank, rank);
    pass_forms(RECORDS, STRIDED, MEDIUM, rank, rank);
}

TEST(absolute_addresses_may_name_several_allocations)
{
    struct array first = array_new(DEVICE, 4, rank), second = array_new(DEVICE, 4, 50 + rank);
    struct array in = array_new(HOST, 8, -1);
    MPI_Aint addresses[] = {(MPI_Aint)first.at, (MPI_Aint)second.at};
    MPI_Datatype both;
    MPI_Type_create_hindexed_block(2, 4, addresses, MPI_INT, &both);
    MPI_Type_commit(&both);
    MPI_Sendrecv(MPI_BOTTOM, 1, both, NEXT, 0, in.at, 8, MPI_INT, PREVIOUS, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Type_free(&both);
    array_expect(&in, 0, 4, PREVIOUS);
    array_expect(&in, 4, 4, 50 + PREVIOUS);
    ARRAY_END(&in);
    ARRAY_END(&first);
    ARRAY_END(&second);
}

static void send_in_mode(int mode, const int *out, int count, MPI_Request *request)
{
    switch (mode) {
    case 0: MPI_Issend(out, count, MPI_INT, NEXT, 0, MPI_COMM_WORLD, request); break;
    case 1: MPI_Ibsend(out, count, MPI_INT, NEXT, 0, MPI_COMM_WORLD, request); break;
    default: MPI_Isend(out, count, MPI_INT, NEXT, 0, MPI_COMM_WORLD, request);
    }
}

TEST(messages_of_every_mode_wait_for_a_matched_probe)
{
    void *detached;
    int detached_bytes;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int round = 0; round < 6; round++) {
        int count = round % 2 ? MEDIUM : 5;
        struct array out = array_new(DEVICE, (size_t)count, rank), in = array_new(DEVICE, (size_t)count, -1);
        MPI_Request request;
        MPI_Message message;
        send_in_mode(round / 2, out.at, count, &request);
        MPI_Mprobe(PREVIOUS, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(in.at, count, MPI_INT, &message, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        array_expect(&in, 0, (size_t)count, PREVIOUS);
        ARRAY_END(&in);
        ARRAY_END(&out);
    }
    MPI_Buffer_detach(&detached, &detached_bytes);
}

TEST(persistent_and_partitioned_rounds_carry_fresh_data)
{
    struct array out = array_new(DEVICE, MEDIUM, 0), in = array_new(DEVICE, 2 * (size_t)MEDIUM, -1);
    MPI_Request requests[4];
    MPI_Send_init(out.at, MEDIUM, MPI_INT, NEXT, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Recv_init(in.at, MEDIUM, MPI_INT, PREVIOUS, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Psend_init(out.at, 1, MEDIUM, MPI_INT, NEXT, 1, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[2]);
    MPI_Precv_init(in.at + MEDIUM, 1, MEDIUM, MPI_INT, PREVIOUS, 1, MPI_COMM_WORLD, MPI_INFO_NULL,
                   &requests[3]);
    for (int round = 0; round < 3; round++) {
        array_expect(&out, 0, MEDIUM, 10 * round + rank);
        array_store(&out);
        MPI_Startall(4, requests);
        MPI_Pready(0, requests[2]);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        array_expect(&in, 0, MEDIUM, 10 * round + PREVIOUS);
        array_expect(&in, MEDIUM, MEDIUM, 10 * round + PREVIOUS);
        expect_array(__LINE__, &in);
    }
    for (int i = 0; i < 4; i++)
        MPI_Request_free(&requests[i]);
    ARRAY_END(&in);
    ARRAY_END(&out);
}

TEST(a_buffer_is_replaced)
{
    struct array data = array_new(DEVICE, MEDIUM, rank);
    MPI_Sendrecv_replace(data.at, MEDIUM, MPI_INT, NEXT, 0, PREVIOUS, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    array_expect(&data, 0, MEDIUM, PREVIOUS);
    ARRAY_END(&data);
}

TEST(a_truncated_message_fills_its_room_and_no_more)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int count = 12000; count <= 24000; count *= 2) {
        struct array out = array_new(DEVICE, (size_t)count, rank), in = array_new(DEVICE, (size_t)count, -1);
        EXPECT_ERROR(MPI_Sendrecv(out.at, count, MPI_INT, NEXT, 0, in.at, count / 2, MPI_INT, PREVIOUS, 0,
                                  MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                     MPI_ERR_TRUNCATE);
        array_expect(&in, 0, (size_t)count / 2, PREVIOUS);
        ARRAY_END(&in);
        ARRAY_END(&out);
    }
}

TEST(many_messages_are_under_way_at_once)
{
    enum { MESSAGES = 20, COUNT = 17000 };
    struct array out = array_new(MANAGED, COUNT, rank), in = array_new(POOLED, (size_t)MESSAGES * COUNT, -1);
    MPI_Request requests[2 * MESSAGES];
    for (size_t i = 0; i < MESSAGES; i++) {
        MPI_Irecv(in.at + i * COUNT, COUNT, MPI_INT, PREVIOUS, 0, MPI_COMM_WORLD, &requests[2 * i]);
        MPI_Isend(out.at, COUNT, MPI_INT, NEXT, 0, MPI_COMM_WORLD, &requests[2 * i + 1]);
        array_expect(&in, i * COUNT, COUNT, PREVIOUS);
    }
    MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE);
    ARRAY_END(&in);
    ARRAY_END(&out);
}

static void *pass_without_context(void *arrays)
{
    const struct array *pair = arrays;
    void *context = &context;
    pass(pair[0].at, pair[1].at, MEDIUM);
    CUDA(cuCtxGetCurrent, &context);
    EXPECT(!context);
    return NULL;
}

TEST(a_thread_needs_no_context_and_is_left_with_none)
{
    struct array pair[] = {array_new(POOLED, MEDIUM, rank), array_new(DEVICE, MEDIUM, -1)};
    pthread_t thread;
    pthread_create(&thread, NULL, pass_without_context, pair);
    pthread_join(thread, NULL);
    array_expect(&pair[1], 0, MEDIUM, PREVIOUS);
    ARRAY_END(&pair[0]);
    ARRAY_END(&pair[1]);
}

TEST(messages_go_on_after_a_device_is_reset)
{
    pass_between(DEVICE, DEVICE, MEDIUM);
    MPI_Barrier(MPI_COMM_WORLD);
    CUDA(cuDevicePrimaryCtxReset_v2, gpu_device);
    gpu_take_context();
    pass_between(DEVICE, DEVICE, MEDIUM);
    pass_between(POOLED, DEVICE, 3);
}
