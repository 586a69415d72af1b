// ranks: 67
// The paths that only a communicator of more than 64 ranks takes.
#include "check.h"

static void expect_split(int colour, int key, int wanted_rank, int wanted_size)
{
    MPI_Comm comm;
    int got_rank = -1, got_size = 0;
    MPI_Comm_split(WORLD, colour, key, &comm);
    if (comm != MPI_COMM_NULL) {
        MPI_Comm_rank(comm, &got_rank);
        MPI_Allreduce(&(int){1}, &got_size, 1, MPI_INT, MPI_SUM, comm);
        MPI_Comm_free(&comm);
    }
    EXPECT_EQUAL(got_rank, wanted_rank);
    EXPECT_EQUAL(got_size, wanted_size);
}

TEST(splits_with_and_without_a_rule_give_the_same_groups)
{
    int half = (size + 1 - rank % 2) / 2;
    expect_split(rank % 2, rank, rank / 2, half);
    expect_split(rank % 2, -rank, half - 1 - rank / 2, half);
    expect_split(rank % 8 ? MPI_UNDEFINED : 3, 0, rank % 8 ? -1 : rank / 8, rank % 8 ? 0 : (size + 7) / 8);
}

TEST(edges_that_one_rank_names_reach_both_ends_in_order)
{
    enum { RANKS_MAX = 128 };
    int sources[RANKS_MAX], degrees[RANKS_MAX], destinations[RANKS_MAX][2], in[2], out[2];
    for (int i = 0; i < size; i++) {
        sources[i] = i;
        degrees[i] = 2;
        destinations[i][0] = (i + 40) % size;
        destinations[i][1] = (i + 1) % size;
    }
    MPI_Comm graph;
    MPI_Dist_graph_create(WORLD, rank == 5 ? size : 0, sources, degrees, destinations[0], MPI_UNWEIGHTED,
                          MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors(graph, 2, in, MPI_UNWEIGHTED, 2, out, MPI_UNWEIGHTED);
    int far = (rank + size - 40) % size;
    EXPECT(out[0] == destinations[rank][0] && out[1] == NEXT);
    EXPECT(in[0] == (far < PREVIOUS ? far : PREVIOUS) && in[1] == (far < PREVIOUS ? PREVIOUS : far));
    MPI_Comm_free(&graph);
}

TEST(a_mismatch_that_one_pair_sees_ends_the_call_on_all_ranks)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    int value = 1;
    EXPECT(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, rank == 41 ? MPI_MAX : MPI_SUM, comm) !=
           MPI_SUCCESS);
    MPI_Barrier(WORLD);
    MPI_Comm_free(&comm);
}

TEST(short_pieces_of_a_file_pass_through_relays)
{
    enum { PIECES = 40 };
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "600");
    MPI_Info_set(info, "romio_cb_read", "enable");
    MPI_File file;
    MPI_File_open(WORLD, "pieces", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info, &file);
    MPI_Datatype own;
    MPI_Type_create_resized(MPI_INT, 0, size * (MPI_Aint)sizeof(int), &own);
    MPI_Type_commit(&own);
    MPI_File_set_view(file, rank * (MPI_Offset)sizeof(int), MPI_INT, own, "native", MPI_INFO_NULL);
    int pieces[PIECES + 9], count = 0;
    for (int i = 0; i < PIECES; i++)
        pieces[i] = i * size + rank;
    MPI_File_write_all(file, pieces, PIECES, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);

    MPI_Status status;
    MPI_File_set_view(file, NEXT * (MPI_Offset)sizeof(int), MPI_INT, own, "native", MPI_INFO_NULL);
    MPI_File_read_all(file, pieces, PIECES + 9, MPI_INT, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    EXPECT_EQUAL(count, PIECES);
    for (int i = 0; i < PIECES; i++)
        EXPECT_EQUAL(pieces[i], i * size + NEXT);

    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_read_at(file, rank * (MPI_Offset)PIECES, pieces, PIECES, MPI_INT, MPI_STATUS_IGNORE);
    for (int i = 0; i < PIECES; i++)
        EXPECT_EQUAL(pieces[i], rank * PIECES + i);
    MPI_File_close(&file);
    MPI_Type_free(&own);
    MPI_Info_free(&info);
}

// Together the senders have more than twice what the receiver's pool holds.
TEST(messages_keep_their_order_while_credit_is_granted_and_recalled)
{
    enum { MESSAGES = 60, INTS = 15000 };
    static int data[INTS];
    for (int i = 0; rank > 0 && i < MESSAGES; i++) {
        data[0] = i;
        MPI_Send(data, i % 3 ? INTS : 1, MPI_INT, 0, 0, WORLD);
    }
    for (int sender = size - 1; rank == 0 && sender > 0; sender--) {
        for (int i = 0; i < MESSAGES; i++) {
            MPI_Recv(data, INTS, MPI_INT, sender, 0, WORLD, MPI_STATUS_IGNORE);
            EXPECT_EQUAL(data[0], i);
        }
    }
}
