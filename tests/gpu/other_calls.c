// Packing, local reductions, windows and files, on two ranks or more.
#include "gpu.h"

#include <arpa/inet.h>

enum { COUNT = 20003, BYTES = COUNT * sizeof(int) };

TEST(either_side_of_packing_may_be_on_a_device)
{
    MPI_Datatype spaced = spaced_int(2);
    for (int round = 0; round < 8; round++) {
        bool external = round & 4;
        struct array data = array_new(round & 1 ? DEVICE : HOST, 2 * (size_t)COUNT, 1);
        struct array packed = array_new(round & 2 ? DEVICE : HOST, COUNT + 1, 2);
        int position = sizeof(int), back = position;
        MPI_Aint place = position, external_back = position;
        if (external) {
            MPI_Pack_external("external32", data.at, COUNT, spaced, packed.at, BYTES + place, &place);
            MPI_Unpack_external("external32", packed.at, place, &external_back, data.at + 1, COUNT, spaced);
        } else {
            MPI_Pack(data.at, COUNT, spaced, packed.at, BYTES + position, &position, MPI_COMM_WORLD);
            MPI_Unpack(packed.at, position, &back, data.at + 1, COUNT, spaced, MPI_COMM_WORLD);
        }
        EXPECT_EQUAL(external ? external_back : back, BYTES + sizeof(int));
        for (size_t i = 0; i < COUNT; i++) {
            int value = data.expected[2 * i + 1] = value_at(1, 2 * i);
            packed.expected[i + 1] = external ? (int)htonl((uint32_t)value) : value;
        }
        ARRAY_END(&packed);
        ARRAY_END(&data);
    }
    MPI_Type_free(&spaced);
}

TEST(either_side_of_a_local_reduction_may_be_on_a_device)
{
    for (int round = 1; round < 4; round++) {
        struct array in = array_new(round & 1 ? DEVICE : HOST, COUNT, 1);
        struct array sum = array_new(round & 2 ? DEVICE : HOST, COUNT, 2);
        MPI_Reduce_local(in.at, sum.at, COUNT, MPI_INT, MPI_SUM);
        for (size_t i = 0; i < COUNT; i++)
            sum.expected[i] += in.expected[i];
        ARRAY_END(&sum);
        ARRAY_END(&in);
    }
}

// The window has COUNT integers.
static void access_from_device(MPI_Win window, int count)
{
    MPI_Datatype spaced = spaced_int(2);
    struct array out = array_new(DEVICE, 2 * (size_t)COUNT, rank),
                 in = array_new(DEVICE, 2 * (size_t)COUNT, -1);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, NEXT, 0, window);
    MPI_Put(out.at, count, MPI_INT, NEXT, 0, count, MPI_INT, window);
    MPI_Win_flush(NEXT, window);
    MPI_Accumulate(out.at, count, spaced, NEXT, 0, count, MPI_INT, MPI_SUM, window);
    MPI_Get_accumulate(out.at, count, MPI_INT, in.at, count, spaced, NEXT, 0, count, MPI_INT, MPI_SUM,
                       window);
    MPI_Win_flush(NEXT, window);
    for (size_t i = 0; i < (size_t)count; i++)
        in.expected[2 * i] = value_at(rank, i) + value_at(rank, 2 * i);
    expect_array(__LINE__, &in);
    MPI_Get(in.at, count, MPI_INT, NEXT, 0, count, MPI_INT, window);
    MPI_Win_flush(NEXT, window);
    for (size_t i = 0; i < (size_t)count; i++)
        in.expected[i] = 2 * value_at(rank, i) + value_at(rank, 2 * i);
    expect_array(__LINE__, &in);

    MPI_Fetch_and_op(out.at + 5, in.at + 1, MPI_INT, NEXT, 0, MPI_REPLACE, window);
    MPI_Compare_and_swap(out.at + 6, out.at + 5, in.at + 2, MPI_INT, NEXT, 0, window);
    MPI_Fetch_and_op(NULL, in.at + 3, MPI_INT, NEXT, 0, MPI_NO_OP, window);
    MPI_Win_unlock(NEXT, window);
    memcpy(in.expected + 1, (int[]){in.expected[0], value_at(rank, 5), value_at(rank, 6)}, 3 * sizeof(int));
    ARRAY_END(&in);
    ARRAY_END(&out);
    MPI_Type_free(&spaced);
}

static void access_and_free(MPI_Win window)
{
    access_from_device(window, 1);
    access_from_device(window, COUNT);
    MPI_Win_free(&window);
}

TEST(origin_buffers_may_be_on_a_device)
{
    MPI_Win window;
    int *base;
    MPI_Win_allocate(BYTES, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    access_and_free(window);
    static const enum memory exposed[] = {HOST, PINNED, MANAGED};
    for (int i = 0; i < 3; i++) {
        struct array memory = array_new(exposed[i], COUNT, -1);
        MPI_Win_create(memory.at, BYTES, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        access_and_free(window);
        for (size_t at = 0; at < COUNT; at++)
            memory.expected[at] =
                at ? 2 * value_at(PREVIOUS, at) + value_at(PREVIOUS, 2 * at) : value_at(PREVIOUS, 6);
        ARRAY_END(&memory);
    }
}

TEST(a_window_over_device_memory_is_refused_with_the_reason)
{
    struct array memory = array_new(rank == 0 ? DEVICE : HOST, 10, 0);
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Win window;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int code = MPI_Win_create(memory.at, 40, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Error_string(code, text, &length);
    EXPECT(code != MPI_SUCCESS && (rank > 0 || strstr(text, "a GPU's own")));
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    if (rank == 0)
        EXPECT_ERROR(MPI_Win_attach(window, memory.at, 40), MPI_ERR_ARG);
    MPI_Win_free(&window);
    ARRAY_END(&memory);
}

// Ranks take turns in the file, an integer each. Each writes from a device, and reads its neighbour's part.
static void write_and_read(const char *representation, int form)
{
    MPI_File file;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Datatype spaced = spaced_int(2), every_turn = spaced_int(size), block;
    MPI_Type_contiguous(COUNT, MPI_INT, &block);
    MPI_Type_commit(&block);
    MPI_Datatype tile = form % 2 ? every_turn : block;
    MPI_Offset step = form % 2 ? (MPI_Offset)sizeof(int) : BYTES;
    struct array out = array_new(DEVICE, COUNT, rank), in = array_new(DEVICE, 2 * (size_t)COUNT, -1);
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, rank * step, MPI_INT, tile, representation, MPI_INFO_NULL);
    switch (form) {
    case 0: MPI_File_write(file, out.at, COUNT, MPI_INT, MPI_STATUS_IGNORE); break;
    case 1: MPI_File_write_all(file, out.at, COUNT, MPI_INT, MPI_STATUS_IGNORE); break;
    case 2: MPI_File_iwrite(file, out.at, COUNT, MPI_INT, &request); break;
    default: MPI_File_iwrite_all(file, out.at, COUNT, MPI_INT, &request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_set_view(file, NEXT * step, MPI_INT, tile, representation, MPI_INFO_NULL);
    switch (form) {
    case 0: MPI_File_read_all(file, in.at, COUNT, spaced, MPI_STATUS_IGNORE); break;
    case 1: MPI_File_read(file, in.at, COUNT, spaced, MPI_STATUS_IGNORE); break;
    case 2: MPI_File_iread(file, in.at, COUNT, spaced, &request); break;
    default: MPI_File_iread_all(file, in.at, COUNT, spaced, &request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    for (size_t i = 0; i < COUNT; i++)
        in.expected[2 * i] = value_at(NEXT, i);
    ARRAY_END(&in);
    ARRAY_END(&out);
    MPI_Type_free(&spaced);
    MPI_Type_free(&every_turn);
    MPI_Type_free(&block);
}

TEST(files_are_written_from_devices_and_read_into_them)
{
    for (int form = 0; form < 4; form++) {
        write_and_read("native", form);
        write_and_read("external32", form);
    }
}
