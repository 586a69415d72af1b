// Under --reproducible, every form of a sum gives the bits of adding the operands from the smallest up,
// whichever rank has which.
#include <math.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum { RANKS_MAX = 16, LONGEST = 40000 };
static double in[LONGEST], out[LONGEST];

static double operand(int giver, int element, int size)
{
    unsigned mixed = (unsigned)((giver + element) % size + 1) * 2654435761U + (unsigned)element * 40503U;
    return ldexp((double)(int)mixed / 3, (int)(mixed >> 8) % 24);
}

static int by_magnitude(const void *a, const void *b)
{
    return (fabs(*(const double *)a) > fabs(*(const double *)b)) * 2 - 1;
}

// Of the ranks from `first` up to `end`.
static void expect(int first, int end, int first_element, int count)
{
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < count; i++) {
        double operands[RANKS_MAX], sum = 0;
        for (int giver = first; giver < end; giver++)
            operands[giver - first] = operand(giver, first_element + i, size);
        qsort(operands, (size_t)(end - first), sizeof *operands, by_magnitude);
        for (int j = 0; j < end - first; j++)
            sum += operands[j];
        if (out[i] != sum)
            MPI_Abort(MPI_COMM_WORLD, 3);
        out[i] = 0;
    }
}

int main(int argc, char **argv)
{
    const int counts[] = {1, 11, 200, 1001, LONGEST};
    int me, ranks;
    MPI_Comm world = MPI_COMM_WORLD, half, both;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(world, &me);
    MPI_Comm_size(world, &ranks);
    MPI_Comm_split(world, me > 0, 0, &half);
    MPI_Intercomm_create(half, 0, world, me == 0, 0, &both);
    for (int i = 0; i < LONGEST; i++)
        in[i] = operand(me, i, ranks);
    for (const int *count = counts; count < counts + 5; count++) {
        MPI_Allreduce(in, out, *count, MPI_DOUBLE, MPI_SUM, world);
        expect(0, ranks, 0, *count);
        memcpy(out, in, sizeof in);
        MPI_Iallreduce(MPI_IN_PLACE, out, *count, MPI_DOUBLE, MPI_SUM, world, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect(0, ranks, 0, *count);
        MPI_Reduce(in, out, *count, MPI_DOUBLE, MPI_SUM, 1, world);
        expect(0, ranks, 0, me == 1 ? *count : 0);
        MPI_Reduce_scatter_block(in, out, *count / ranks, MPI_DOUBLE, MPI_SUM, world);
        expect(0, ranks, *count / ranks * me, *count / ranks);
        MPI_Scan(in, out, *count, MPI_DOUBLE, MPI_SUM, world);
        expect(0, me + 1, 0, *count);
        MPI_Exscan(in, out, *count, MPI_DOUBLE, MPI_SUM, world);
        expect(0, me, 0, me ? *count : 0);
        MPI_Allreduce(in, out, *count, MPI_DOUBLE, MPI_SUM, both);
        expect(me == 0, me == 0 ? ranks : 1, 0, *count);
    }
    return MPI_Finalize();
}
