// Which copies a message between two ranks costs, by the test driver's count. Each test is run by name.
#include "counting.h"

enum { COUNT = 1 << 19, BYTES = COUNT * sizeof(int) };

TEST(devices_copy_once_and_keep_their_mappings)
{
    struct array kept = array_new(DEVICE, COUNT, rank);
    for (int round = 0; round < 3; round++) {
        struct driver_counts counts = transfer_whole(&kept);
        EXPECT_EQUAL(counts.copies, rank == 0);
        EXPECT_EQUAL(counts.bytes_between_devices, rank == 0 ? BYTES : 0);
        EXPECT_EQUAL(counts.maps, rank == 0 && round == 0);
    }
    ARRAY_END(&kept);
}

TEST(a_reallocated_address_is_mapped_again)
{
    const int *first_address = NULL;
    for (int round = 0; round < 4; round++) {
        struct array fresh = array_new(DEVICE, COUNT / 8 + (size_t)round % 2, rank);
        first_address = round ? first_address : fresh.at;
        EXPECT(fresh.at == first_address);
        EXPECT_EQUAL(transfer_whole(&fresh).bytes_between_devices, rank ? 0 : fresh.count * sizeof(int));
        ARRAY_END(&fresh);
    }
    struct driver_counts counts = DRIVER(test_driver_counts)();
    EXPECT_EQUAL(counts.maps - counts.unmaps, rank == 0);
}

TEST(pool_memory_and_rooms_with_gaps_are_reached_through_a_buffer_on_the_device)
{
    struct array pooled = array_new(POOLED, COUNT, rank);
    struct driver_counts counts = transfer_whole(&pooled);
    EXPECT_EQUAL(counts.bytes_between_devices, BYTES);
    EXPECT_EQUAL(counts.bytes_pinned + counts.bytes_pageable, 0);
    ARRAY_END(&pooled);

    enum { FEWER = COUNT / 16 };
    struct array array = array_new(DEVICE, 2 * (size_t)FEWER, rank);
    MPI_Datatype spaced = spaced_int(2);
    for (size_t i = 0; rank == 1 && i < FEWER; i++)
        array.expected[2 * i] = value_at(0, i);
    counts = transfer(&array, FEWER, rank ? spaced : MPI_INT);
    EXPECT_EQUAL(counts.bytes_between_devices, FEWER * sizeof(int));
    EXPECT_EQUAL(counts.maps, 0);
    MPI_Type_free(&spaced);
    ARRAY_END(&array);
}

// Every receive has its place in a bounce buffer before the first message is written.
static void expect_bounced_at_once(int messages, size_t bytes)
{
    size_t count = bytes / sizeof(int);
    struct array array = array_new(POOLED, (size_t)messages * count, rank);
    MPI_Request *requests = calloc((size_t)messages, sizeof(MPI_Request));
    struct driver_counts before = counts_now();
    array_expect(&array, 0, array.count, 0);
    for (int i = 0; rank == 0 && i < messages; i++)
        MPI_Issend(array.at + (size_t)i * count, (int)count, MPI_INT, 1, 0, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    for (int i = 0; rank == 1 && i < messages; i++)
        MPI_Irecv(array.at + (size_t)i * count, (int)count, MPI_INT, 0, 0, WORLD, &requests[i]);
    MPI_Waitall(messages, requests, MPI_STATUSES_IGNORE);
    EXPECT_EQUAL(counts_since(before).bytes_between_devices, (size_t)messages * bytes);
    free(requests);
    ARRAY_END(&array);
}

TEST(short_messages_leave_bounce_buffers_for_long_ones)
{
    expect_bounced_at_once(64, 128 << 10);
    expect_bounced_at_once(1, 3 << 20);
    expect_bounced_at_once(1, 65 << 20);
}

TEST(a_long_messages_bounce_buffer_is_shared_by_short_ones)
{
    expect_bounced_at_once(1, 65 << 20);
    expect_bounced_at_once(100, 70004);
    EXPECT_EQUAL(counts_now().maps, rank == 0);
}

TEST(an_idle_mapping_is_ended)
{
    struct array array = array_new(DEVICE, COUNT, rank);
    EXPECT_EQUAL(transfer_whole(&array).maps, rank == 0);
    for (double limit = MPI_Wtime() + 60; rank == 0 && DRIVER(test_driver_counts)().unmaps == 0;) {
        MPI_Iprobe(1, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
        EXPECT(MPI_Wtime() < limit);
    }
    ARRAY_END(&array);
}

TEST(two_allocations_at_one_address_carry_five_messages_each)
{
    for (int round = 0; round < 2; round++) {
        struct array array = array_new(DEVICE, 3000, rank);
        for (int i = 0; i < 5; i++)
            transfer_whole(&array);
        ARRAY_END(&array);
    }
}

TEST(staging_is_pinned_pipelined_and_in_long_copies)
{
    struct array array = array_new(DEVICE, COUNT, rank);
    struct driver_counts counts = transfer_whole(&array);
    EXPECT(counts.bytes_pinned >= BYTES && counts.copies <= 12 && counts.copies_overlapped > 0);
    EXPECT_EQUAL(counts.bytes_pageable + counts.bytes_between_devices, 0);
    ARRAY_END(&array);
}

TEST(a_strided_face_takes_one_copy_for_each_plane)
{
    enum { SIDE = 32, PLANES = 4 };
    struct array box = array_new(DEVICE, (size_t)SIDE * SIDE * SIDE, 0);
    MPI_Datatype face;
    MPI_Type_create_subarray(3, (int[]){SIDE, SIDE, SIDE}, (int[]){PLANES, SIDE - 2, 2}, (int[]){1, 1, 1},
                             MPI_ORDER_C, MPI_INT, &face);
    MPI_Type_commit(&face);
    EXPECT_EQUAL(transfer(&box, 1, face).copies, PLANES);
    MPI_Type_free(&face);
    ARRAY_END(&box);
}

TEST(the_network_moves_device_memory_itself)
{
    struct array array = array_new(DEVICE, COUNT, rank);
    CUDA(cuCtxSetCurrent, NULL); // as in a thread that has not used the device
    EXPECT_EQUAL(transfer_whole(&array).copies, 0);
    gpu_take_context();
    ARRAY_END(&array);
}

TEST(a_buffer_runs_past_its_allocation)
{
    struct array array = array_new(rank == 0 ? DEVICE : HOST, rank == 0 ? 10 : 20, 0);
    transfer(&array, 20, MPI_INT);
    ARRAY_END(&array);
}

TEST(the_processor_touches_device_memory)
{
    struct array array = array_new(DEVICE, 1, 0);
    printf("%d\n", *(volatile int *)array.at);
    ARRAY_END(&array);
}
