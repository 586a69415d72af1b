#include "row.h"

#include <stdlib.h>

enum { FIELDS = 40 };

// Exchanges one element of the type, whose doubles are at `places`, and frees both.
static void exchange(MPI_Datatype type, int *places, int count, int times)
{
    MPI_Type_commit(&type);
    while (times--) {
        for (int i = 0; i < count; i++)
            outgoing[places[i]] = times;
        MPI_Sendrecv(outgoing, 1, type, partner(), 0, incoming, 1, type, partner(), 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            if (incoming[places[i]] != times)
                require(0);
    }
    MPI_Type_free(&type);
    free(places);
}

// The inside of a cube's face, across its fastest dimension.
static MPI_Datatype face_of_cube(int edge)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    int sizes[] = {edge, edge, edge}, lengths[] = {1, edge - 2, edge - 2}, starts[] = {1, 1, 1};
    MPI_Type_create_subarray(3, sizes, lengths, starts, MPI_ORDER_FORTRAN, MPI_DOUBLE, &type);
    return type;
}

static void face(int edge, int times)
{
    int inside = edge - 2, count = inside * inside, *places = calloc((size_t)count, sizeof(int));
    for (int i = 0; i < count; i++)
        places[i] = 1 + edge * (1 + i % inside) + edge * edge * (1 + i / inside);
    exchange(face_of_cube(edge), places, count, times);
}
ROW("face-of-50-cubed", face, 50, 1)

// Entries of an unstructured mesh.
static void indexed(int bytes, int times)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    int count = bytes / 8, *places = calloc((size_t)count, sizeof(int));
    for (int i = 0; i < count; i++)
        places[i] = 5 * i + i * i % 7 % 5;
    MPI_Type_create_indexed_block(count, 1, places, MPI_DOUBLE, &type);
    exchange(type, places, count, times);
}
ROW("indexed-20K", indexed, 20 * KB, 1)

static void pack(int bytes, int times)
{
    const int count = bytes / 8;
    while (times--) {
        int packed = 0, unpacked = 0;
        double *copy = outgoing + (long)FIELDS * count;
        write_blocks(outgoing, FIELDS, bytes, times);
        for (long i = 0; i < FIELDS; i++)
            MPI_Pack(outgoing + i * count, count, MPI_DOUBLE, incoming, MB, &packed, MPI_COMM_WORLD);
        for (long i = 0; i < FIELDS; i++)
            MPI_Unpack(incoming, packed, &unpacked, copy + i * count, count, MPI_DOUBLE, MPI_COMM_WORLD);
        check_blocks(copy, FIELDS, bytes, times);
    }
}
ROW("pack-and-unpack-24B", pack, 24, FIELDS)

// A face, a column and a record.
static void make_types(int edge, int times)
{
    const int lengths[] = {3, 2};
    const MPI_Aint places[] = {0, 32};
    MPI_Datatype members[] = {MPI_DOUBLE, MPI_INT};
    while (times--) {
        MPI_Datatype types[3] = {face_of_cube(edge)};
        MPI_Type_vector(edge, 2, edge, MPI_DOUBLE, &types[1]);
        MPI_Type_create_struct(2, lengths, places, members, &types[2]);
        for (int i = 0; i < 3; i++) {
            MPI_Type_commit(&types[i]);
            MPI_Type_free(&types[i]);
        }
    }
}
ROW("make-datatype", make_types, 50, 3)
