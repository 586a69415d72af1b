// ranks: 2 5
// A communicator caches its schedules and its choices of algorithm. Most tests make calls that differ in one
// part of a cache's key alone, and so fail if that part is ignored.
#include "forms.h"

enum { RANKS_MAX = 8, LONG = 90000 };
static int out[LONG], in[LONG];

static void reset(void)
{
    for (int i = 0; i < LONG; i++) {
        out[i] = 1000 * rank + i;
        in[i] = -1;
    }
}

static int sum_at(int i)
{
    return 1000 * size * (size - 1) / 2 + size * i;
}

// The barriers give the communicator its shared segment.
#define CACHE_TEST(name)                                                                                     \
    static void name##_on(MPI_Comm comm);                                                                    \
    TEST(name)                                                                                               \
    {                                                                                                        \
        for (form = BLOCKING; form <= NONBLOCKING; form++) {                                                 \
            MPI_Comm comm;                                                                                   \
            MPI_Comm_dup(WORLD, &comm);                                                                      \
            for (int i = 0; i < 5; i++)                                                                      \
                MPI_Barrier(comm);                                                                           \
            reset();                                                                                         \
            name##_on(comm);                                                                                 \
            MPI_Comm_free(&comm);                                                                            \
        }                                                                                                    \
    }                                                                                                        \
    static void name##_on(MPI_Comm comm)

CACHE_TEST(calls_that_differ_in_kind)
{
    IN_FORM(Scan, scan, out, in, 100, MPI_INT, MPI_MAX, comm);
    IN_FORM(Exscan, exscan, out, in, 100, MPI_INT, MPI_MAX, comm);
    EXPECT(rank == 0 || in[0] == 1000 * (rank - 1));
}

CACHE_TEST(calls_that_differ_in_root)
{
    for (int root = 0; root < size; root++) {
        reset();
        IN_FORM(Bcast, bcast, out, 1, MPI_INT, root, comm);
        EXPECT_EQUAL(out[0], 1000 * root);
    }
}

CACHE_TEST(calls_that_differ_in_length)
{
    for (int count = 1; count <= LONG; count *= 300) {
        IN_FORM(Allreduce, allreduce, out, in, count, MPI_INT, MPI_SUM, comm);
        for (int i = 0; i < count; i++)
            EXPECT_EQUAL(in[i], sum_at(i));
    }
}

CACHE_TEST(calls_that_differ_in_form)
{
    int first = form;
    for (int turn = 0; turn < 2; turn++) {
        form = turn ? PERSISTENT : first;
        reset();
        IN_FORM(Allreduce, allreduce, out, in, 1, MPI_INT, MPI_SUM, comm);
        EXPECT_EQUAL(in[0], sum_at(0));
    }
    form = first;
}

// On several hosts, all ranks reduced two such numbers to set the segment up. Now only the hosts' leaders do.
CACHE_TEST(calls_that_differ_in_who_takes_part)
{
    int64_t sums[2] = {1, 2};
    IN_FORM(Allreduce, allreduce, MPI_IN_PLACE, sums, 2, MPI_INT64_T, MPI_SUM, comm);
    EXPECT(sums[0] == size && sums[1] == 2 * (int64_t)size);
}

CACHE_TEST(calls_that_differ_in_being_in_place)
{
    IN_FORM(Allreduce, allreduce, MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM, comm);
    IN_FORM(Allreduce, allreduce, out, in, 1, MPI_INT, MPI_SUM, comm);
    EXPECT_EQUAL(in[0], sum_at(0));
}

static void add_ints(void *left, void *right, int *count, MPI_Datatype *type)
{
    int bytes = 0;
    MPI_Type_size(*type, &bytes);
    for (int i = 0; i < *count * bytes / (int)sizeof(int); i++)
        ((int *)right)[i] += ((int *)left)[i];
}

// Long vectors are cut into segments and shares, and no cut that suits one int suits seven.
CACHE_TEST(calls_that_differ_in_element_size)
{
    enum { INTS = 7 * 10001 };
    MPI_Op add;
    MPI_Op_create(add_ints, 1, &add);
    for (int each = 1; each <= 7; each += 6) {
        MPI_Datatype type;
        MPI_Type_contiguous(each, MPI_INT, &type);
        MPI_Type_commit(&type);
        reset();
        IN_FORM(Allreduce, allreduce, out, in, INTS / each, type, add, comm);
        for (int i = 0; i < INTS; i++)
            EXPECT_EQUAL(in[i], sum_at(i));
        MPI_Type_free(&type);
    }
    MPI_Op_free(&add);
}

// The same bytes, as pairs that fit the pieces of shared memory and as pairs that would be cut in two.
CACHE_TEST(calls_that_differ_in_element_type)
{
    enum { PAIRS = 4000 };
    static struct {
        double value;
        int index;
    } pairs[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        pairs[i].value = i % 2 ? -rank : rank;
        pairs[i].index = rank;
    }
    IN_FORM(Allreduce, allreduce, out, in, PAIRS * 12 / 8, MPI_FLOAT_INT, MPI_MAXLOC, comm);
    IN_FORM(Allreduce, allreduce, MPI_IN_PLACE, pairs, PAIRS, MPI_DOUBLE_INT, MPI_MAXLOC, comm);
    for (int i = 0; i < PAIRS; i++)
        EXPECT(pairs[i].value == (i % 2 ? 0 : size - 1) && pairs[i].index == pairs[i].value);
}

static void append_digit(void *left, void *right, int *count, MPI_Datatype *type)
{
    int shift = 1;
    EXPECT(*count == 1 && *type == MPI_INT);
    while (shift <= *(int *)right)
        shift *= 10;
    *(int *)right += *(int *)left * shift;
}

// Where ranks are dealt round the hosts, only a predefined operation may take them out of rank order.
CACHE_TEST(calls_that_differ_in_whose_operation_it_is)
{
    MPI_Comm dealt;
    MPI_Op append;
    int digit = 0, number = 0, wanted = 0;
    MPI_Op_create(append_digit, 0, &append);
    MPI_Comm_split(comm, 0, rank % 2, &dealt);
    MPI_Comm_rank(dealt, &digit);
    digit++;
    for (int i = 1; i <= size; i++)
        wanted = 10 * wanted + i;
    for (int i = 0; i < 5; i++)
        IN_FORM(Allreduce, allreduce, &digit, &number, 1, MPI_INT, MPI_SUM, dealt);
    IN_FORM(Allreduce, allreduce, &digit, &number, 1, MPI_INT, append, dealt);
    EXPECT_EQUAL(number, wanted);
    MPI_Comm_free(&dealt);
    MPI_Op_free(&append);
}

CACHE_TEST(calls_that_differ_in_what_they_send_or_have_room_for)
{
    int counts[RANKS_MAX], starts[RANKS_MAX];
    for (int count = 1; count <= 2; count++) {
        for (int i = 0; i < size; i++) {
            counts[i] = count;
            starts[i] = 2 * i;
        }
        reset();
        IN_FORM(Gatherv, gatherv, out, count, MPI_INT, in, counts, starts, MPI_INT, 0, comm);
        EXPECT(rank > 0 || in[2 + count - 1] == 1000 + count - 1);
        IN_FORM(Scatterv, scatterv, out, counts, starts, MPI_INT, in, count, MPI_INT, 0, comm);
        EXPECT_EQUAL(in[count - 1], 2 * rank + count - 1);
    }
}

CACHE_TEST(calls_that_differ_in_the_lengths_of_blocks)
{
    int counts[RANKS_MAX], starts[RANKS_MAX];
    for (int count = 1; count <= 2; count++) {
        for (int i = 0; i < size; i++) {
            counts[i] = count;
            starts[i] = 2 * i;
        }
        IN_FORM(Alltoallv, alltoallv, out, counts, starts, MPI_INT, in, counts, starts, MPI_INT, comm);
        EXPECT_EQUAL(in[2 + count - 1], 1000 + 2 * rank + count - 1);
    }
}

// The blocks have the same sizes throughout. From one call to the next they move, or only the buffer's
// address does, or only the datatype's layout changes.
CACHE_TEST(calls_that_differ_in_where_blocks_lie)
{
    MPI_Datatype pairs[2];
    MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_INT, &pairs[0]);
    MPI_Type_create_indexed_block(2, 1, (int[]){2, 0}, MPI_INT, &pairs[1]);
    int counts[RANKS_MAX], starts[RANKS_MAX], zeros[RANKS_MAX] = {0};
    for (int turn = 0; turn < 3; turn++) {
        for (int i = 0; i < size; i++) {
            counts[i] = 1;
            starts[i] = i + (turn > 0);
        }
        reset();
        IN_FORM(Allgatherv, allgatherv, out, 1, MPI_INT, in + (turn != 1), counts, starts, MPI_INT, comm);
        for (int i = 0; i < size; i++)
            EXPECT_EQUAL(in[1 + (turn == 2) + i], 1000 * i);
    }
    for (int turn = 0; turn < 4; turn++) {
        MPI_Type_commit(&pairs[turn % 2]);
        int at = turn < 2 ? 0 : 5 * turn;
        zeros[1] = at;
        IN_FORM(Scatterv, scatterv, out, counts, zeros, pairs[turn % 2], in, 2, MPI_INT, 0, comm);
        EXPECT(rank != 1 || in[0] == at * (2 + turn % 2) + 1 + turn % 2);
    }
    MPI_Type_free(&pairs[0]);
    MPI_Type_free(&pairs[1]);
}

// ---- A new communicator has no segment yet, so its blocking calls take schedules too

// Rank 0 changes its input before the others begin.
TEST(calls_that_differ_in_when_they_take_their_input)
{
    MPI_Comm comm;
    MPI_Request request;
    int one = 1, sum = 0;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    if (rank > 0)
        MPI_Barrier(WORLD);
    MPI_Iallreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
    one = 1000;
    if (rank == 0)
        MPI_Barrier(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(sum, size);
    MPI_Comm_free(&comm);
}

// Integers climb a tree. Floats of the same size are added in another order, on which this sum depends.
TEST(calls_that_differ_in_algorithm)
{
    float mine = rank == 0 ? 0x1p24F : 1, sums[2] = {0};
    for (int after_integers = 0; after_integers < 2; after_integers++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        if (after_integers)
            MPI_Reduce(out, in, 1, MPI_INT, MPI_SUM, 0, comm);
        MPI_Reduce(&mine, &sums[after_integers], 1, MPI_FLOAT, MPI_SUM, 0, comm);
        MPI_Comm_free(&comm);
    }
    EXPECT(sums[0] == sums[1]);
}

// How much a performance variable grows in a hundred broadcasts and barriers.
static unsigned long long growth_of(const char *name, int class, MPI_Comm comm)
{
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    unsigned long long growth = 0;
    int index = -1;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    EXPECT_EQUAL(MPI_T_pvar_get_index(name, class, &index), MPI_SUCCESS);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &(int){0});
    MPI_T_pvar_start(session, handle);
    for (int i = 0; i < 100; i++)
        i % 10 ? MPI_Bcast(out, 1, MPI_INT, 0, comm) : MPI_Barrier(comm);
    MPI_T_pvar_read(session, handle, &growth);
    MPI_T_finalize();
    return growth;
}

// A barrier that came too early to make the segment, and broadcasts that may not, must not settle the choice.
TEST(no_choice_outlasts_the_coming_of_the_segment)
{
    MPI_Comm comm, host;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_dup(host, &comm);
    MPI_Barrier(comm);
    for (int i = 0; i < 5; i++)
        MPI_Bcast(out, 1, MPI_INT, 0, comm);
    int shares_memory = growth_of("shm_bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE, comm) > 0;
    // A rank that waits long asks the others why, in packets. A wrong choice would send some in every try.
    int quiet_tries = 0;
    for (int tries = 0; tries < 6; tries++)
        quiet_tries += growth_of("packets_sent", MPI_T_PVAR_CLASS_COUNTER, comm) < 10;
    EXPECT(!shares_memory || quiet_tries > 0);
    MPI_Comm_free(&comm);
    MPI_Comm_free(&host);
}

// Both wait in a barrier, whose signature names the program's call.
TEST(constructors_that_differ_are_told_apart)
{
    MPI_Comm comm, made;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    int code = rank == 0 ? MPI_Comm_dup(comm, &made) : MPI_Comm_create(comm, MPI_GROUP_EMPTY, &made);
    expect_message(code, MPI_ERR_NOT_SAME, "MPI_Comm_create");
    MPI_Barrier(WORLD);
    MPI_Comm_free(&comm);
}

// Its collectives are otherwise only a copy.
TEST(a_communicator_of_one_rank_still_checks_sizes)
{
    return_errors();
    EXPECT_ERROR(MPI_Gather(out, 2, MPI_INT, in, 1, MPI_INT, 0, MPI_COMM_SELF), MPI_ERR_TRUNCATE);
}
