// Rank 0 talks with a few ranks at a time, and they change. For each phase it prints how many of the last
// messages came through its inbox.
#include "comm/scenarios.h"

#include <stdbool.h>

enum { PARTNERS = 5, PHASES = 4, ROUNDS = 2000, COUNTED_ROUNDS = 200, LONGEST = 5000 };

static unsigned long long inbox_records(void)
{
    static MPI_T_pvar_session session;
    static MPI_T_pvar_handle handle;
    int index = -1;
    if (!session) {
        MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
        EXPECT_EQUAL(MPI_T_pvar_get_index("shm_inbox_records", MPI_T_PVAR_CLASS_COUNTER, &index),
                     MPI_SUCCESS);
        MPI_T_pvar_session_create(&session);
        MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &(int){0});
        MPI_T_pvar_start(session, handle);
    }
    unsigned long long records = 0;
    MPI_T_pvar_read(session, handle, &records);
    return records;
}

// Of every size that takes a path of its own: the slot, a bounce buffer, and several records.
static int length_of(int number)
{
    return number % 50 == 0 ? LONGEST : number % 3 == 0 ? 100 : 1;
}

static void send_numbered(int to, int *number)
{
    static int data[LONGEST];
    data[0] = data[length_of(*number) - 1] = *number;
    MPI_Send(data, length_of(*number), MPI_INT, to, 0, WORLD);
    ++*number;
}

static void receive_numbered(int from, int *number)
{
    static int data[LONGEST];
    MPI_Recv(data, LONGEST, MPI_INT, from, 0, WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(data[0], *number);
    EXPECT_EQUAL(data[length_of(*number) - 1], *number);
    ++*number;
}

// The others still say something now and then, so that rings are given up with records on their way.
static bool speaks(int other, int phase, int round)
{
    bool is_partner = (other - 1 + phase * PARTNERS) % (size - 1) < PARTNERS;
    return is_partner || (round % 40 == 0 && round < ROUNDS - COUNTED_ROUNDS);
}

static void partners_change(void)
{
    static int sent[64], received[64];
    start();
    for (int phase = 0; phase < PHASES; phase++) {
        unsigned long long before = 0;
        for (int round = 0; round < ROUNDS; round++) {
            if (round == ROUNDS - COUNTED_ROUNDS)
                before = inbox_records();
            for (int other = 1; other < size; other++) {
                if (!speaks(other, phase, round) || (rank != 0 && rank != other))
                    continue;
                int peer = rank == 0 ? other : 0;
                send_numbered(peer, &sent[peer]);
                receive_numbered(peer, &received[peer]);
            }
        }
        if (rank == 0)
            printf("%llu\n", inbox_records() - before);
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    return play((struct scenario[]){SCENARIO(partners_change), {0}}, argv);
}
