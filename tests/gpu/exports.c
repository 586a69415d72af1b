// Which messages into virtual and pool memory export it. Each test is run by name. On a real GPU the bytes
// are checked, and the counts are not.
#include "counting.h"

#include <dirent.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#define EXPECT_COUNT(got, wanted)                                                                            \
    expect_equal(__LINE__, #got, DRIVER(test_driver_counts) ? (long long)(got) : (long long)(wanted),        \
                 (long long)(wanted))

enum { GRANULES = 4, REGIONS_MAX = 240 };
enum path { DIRECT, BOUNCED, STAGED };

static size_t ints_in(size_t granules)
{
    return granules * granule_bytes() / sizeof(int);
}

static struct array array_of(enum memory memory, size_t granules)
{
    return array_new(memory, ints_in(granules), rank);
}

static int open_files(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        count++;
    EXPECT(folder && closedir(folder) == 0);
    return count;
}

// Sends new values into a part of rank 1's array, and checks all of it.
static struct driver_counts pass_part(struct array *array, size_t first, size_t count, enum path path)
{
    static int seed = 10;
    array_expect(array, first, count, ++seed);
    if (rank == 0)
        array_store(array);
    struct driver_counts counts = transfer(&(struct array){.at = array->at + first}, (int)count, MPI_INT);
    expect_array(__LINE__, array);
    EXPECT_COUNT(counts.bytes_between_devices,
                 path == BOUNCED || (path == DIRECT && rank == 0) ? count * sizeof(int) : 0);
    EXPECT_COUNT(counts.bytes_pinned + counts.bytes_pageable > 0, path == STAGED);
    return counts;
}

static struct driver_counts pass(struct array *array, enum path path)
{
    return pass_part(array, 0, array->count, path);
}

static void remap(struct array *array, size_t granule, int share_types)
{
    uint64_t address = (uintptr_t)(array->at + ints_in(granule));
    CUDA(cuMemUnmap, address, granule_bytes());
    granule_map(address, share_types);
    array_store(array);
}

TEST(virtual_memory_is_written_once_and_mapped_once)
{
    struct array array = array_of(VIRTUAL, GRANULES);
    for (int round = 0; round < 3; round++) {
        int files = open_files();
        struct driver_counts counts = pass(&array, DIRECT);
        EXPECT_COUNT(counts.copies, rank == 0 ? GRANULES : 0);
        EXPECT_COUNT(rank == 0 ? counts.maps : counts.exports, round == 0 ? GRANULES : 0);
        if (round > 0)
            EXPECT_COUNT(open_files(), files);
    }
    ARRAY_END(&array);
}

TEST(a_buffer_may_start_and_end_anywhere_in_a_range)
{
    struct array array = array_of(VIRTUAL, 2 * (size_t)GRANULES);
    EXPECT_COUNT(pass_part(&array, ints_in(2) - 1, ints_in(1) + 2, DIRECT).maps, rank == 0 ? 3 : 0);
    EXPECT_COUNT(pass_part(&array, ints_in(1) + 5, ints_in(2), DIRECT).maps, 0);
    EXPECT_COUNT(pass_part(&array, ints_in(3), ints_in(5), DIRECT).maps, rank == 0 ? 4 : 0);
    ARRAY_END(&array);
}

TEST(a_remapped_range_gets_the_data_and_its_old_memory_is_let_go)
{
    struct array array = array_of(VIRTUAL, GRANULES);
    pass(&array, DIRECT);
    for (size_t granule = 0; granule < GRANULES; granule++) {
        remap(&array, granule, CUDA_SHARE_BY_FILE);
        EXPECT_COUNT(pass(&array, DIRECT).objects, 0);
    }
    remap(&array, 2, 0);
    pass(&array, BOUNCED);
    ARRAY_END(&array);
}

static void expect_mapping_kept(enum memory kept_memory, enum memory temporary_memory)
{
    struct array kept = array_of(kept_memory, GRANULES);
    pass(&kept, DIRECT);
    for (int step = 0; step < 3; step++) {
        struct array temporary = array_of(temporary_memory, GRANULES);
        pass(&temporary, DIRECT);
        ARRAY_END(&temporary);
        struct driver_counts counts = pass(&kept, DIRECT);
        EXPECT_COUNT(counts.maps + counts.exports, 0);
    }
    ARRAY_END(&kept);
}

TEST(a_free_ends_only_the_mappings_of_its_own_method)
{
    expect_mapping_kept(VIRTUAL, DEVICE);
    expect_mapping_kept(DEVICE, VIRTUAL);
}

TEST(a_buffer_of_too_many_physical_allocations_is_not_exported)
{
    struct array array = array_of(VIRTUAL, REGIONS_MAX + 1);
    pass_part(&array, 0, ints_in(REGIONS_MAX), DIRECT);
    EXPECT_COUNT(pass(&array, BOUNCED).exports, 0);
    ARRAY_END(&array);
}

// Their files together are more than a rank keeps open.
TEST(many_messages_await_their_files_at_once)
{
    enum { MESSAGES = 100, EACH = 3 };
    struct array source = array_new(DEVICE, ints_in(EACH), 0),
                 array = array_of(rank ? VIRTUAL : HOST, (size_t)MESSAGES * EACH);
    MPI_Request requests[MESSAGES];
    int count = (int)ints_in(EACH);
    for (int i = 0; rank == 0 && i < MESSAGES; i++)
        MPI_Isend(source.at, count, MPI_INT, 1, 0, WORLD, &requests[i]);
    for (size_t i = 0; rank == 1 && i < MESSAGES; i++) {
        array_expect(&array, i * source.count, source.count, 0);
        MPI_Irecv(array.at + i * source.count, count, MPI_INT, 0, 0, WORLD, &requests[i]);
    }
    for (int done = 0; !done;) {
        if (rank == 0)
            usleep(20000); // so that the invitations pile up
        MPI_Testall(MESSAGES, requests, &done, MPI_STATUSES_IGNORE);
    }
    EXPECT(counts_now().most_files <= REGIONS_MAX);
    ARRAY_END(&array);
    ARRAY_END(&source);
}

TEST(a_rank_writes_its_own_memory_once)
{
    struct array from = array_new(DEVICE, ints_in(GRANULES), 7), to = array_of(VIRTUAL, GRANULES);
    struct driver_counts before = counts_now();
    MPI_Request request;
    MPI_Issend(from.at, (int)from.count, MPI_INT, rank, 0, WORLD, &request);
    MPI_Recv(to.at, (int)to.count, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_COUNT(counts_since(before).bytes_between_devices, to.count * sizeof(int));
    array_expect(&to, 0, to.count, 7);
    ARRAY_END(&from);
    ARRAY_END(&to);
}

// Gives both ranks the queue and the bounce buffer that they keep.
static void warm_up(enum path path)
{
    struct array array = array_of(POOLED, GRANULES);
    pass(&array, path);
    ARRAY_END(&array);
}

TEST(pool_memory_is_bounced_and_neither_exported_nor_queried_once_freed)
{
    warm_up(BOUNCED);
    for (enum memory memory = POOLED; memory <= SHARED_POOL; memory++) {
        struct array fresh = array_of(DEVICE, GRANULES), pooled = array_of(memory, GRANULES);
        struct driver_counts counts = pass_part(&pooled, 3, pooled.count - 5, BOUNCED);
        EXPECT_COUNT(counts.exports + counts.maps, 0);
        ARRAY_END(&pooled);
        // A new region makes the receiver look for freed ones.
        EXPECT_COUNT(pass(&fresh, DIRECT).stale_queries, 0);
        ARRAY_END(&fresh);
    }
}

TEST(nothing_is_left_of_idle_mappings_even_after_a_reset)
{
    for (int resets = 0; resets < 2; resets++) {
        warm_up(BOUNCED);
        int files = open_files();
        struct array array = array_of(VIRTUAL, GRANULES);
        pass(&array, DIRECT);
        ARRAY_END(&array);
        if (resets) {
            CUDA(cuDevicePrimaryCtxReset_v2, gpu_device);
            gpu_take_context();
        }
        for (double limit = MPI_Wtime() + 60; rank == 0 && counts_now().objects > 0;) {
            MPI_Iprobe(1, 0, WORLD, &(int){0}, MPI_STATUS_IGNORE);
            EXPECT(MPI_Wtime() < limit);
        }
        EXPECT_COUNT(counts_now().objects, 0);
        if (!resets)
            EXPECT_COUNT(open_files(), files);
    }
}

static void expect_no_mappings(void)
{
    if (counts_now().maps != counts_now().unmaps)
        abort();
}

TEST(finalize_ends_all_mappings)
{
    for (enum memory memory = POOLED; memory <= VIRTUAL; memory++) {
        struct array array = array_of(memory, GRANULES);
        pass(&array, memory == VIRTUAL ? DIRECT : BOUNCED);
        ARRAY_END(&array);
    }
    EXPECT_EQUAL(atexit(expect_no_mappings), 0);
}

// The first message finds the refusal, and leaves nothing behind. Later ones do not try again.
static void expect_refusal(const char *function, enum path path)
{
    struct array array = array_of(VIRTUAL, GRANULES);
    long refusals = 0;
    int files = open_files();
    if (function)
        DRIVER(test_driver_refuse)(function);
    for (int round = 0; round < 3; round++) {
        struct driver_counts counts = pass(&array, path);
        EXPECT_COUNT(counts.objects, 0);
        EXPECT_COUNT(open_files(), files);
        if (round > 0)
            EXPECT_COUNT(counts.refusals + counts.exports, 0);
        refusals += counts.refusals;
    }
    MPI_Allreduce(MPI_IN_PLACE, &refusals, 1, MPI_LONG, MPI_SUM, WORLD);
    EXPECT_EQUAL(refusals > 0, function != NULL);
    if (function)
        DRIVER(test_driver_refuse)(NULL);
    ARRAY_END(&array);
}

TEST(any_call_may_be_refused)
{
    static const char *const virtual[] = {"cuMemRetainAllocationHandle",
                                          "cuMemExportToShareableHandle",
                                          "cuMemImportFromShareableHandle",
                                          "cuMemAddressReserve",
                                          "cuMemMap",
                                          "cuMemSetAccess"};
    warm_up(BOUNCED);
    for (size_t i = 0; i < sizeof virtual / sizeof *virtual; i++)
        expect_refusal(virtual[i], BOUNCED);
}

TEST(a_driver_may_lack_the_newer_attributes)
{
    static const char *const attributes[] = {"CUDA_POOL", "CUDA_BLOCK_ID"};
    for (int i = 0; i < 2; i++) {
        struct array plain = array_of(DEVICE, GRANULES), other = array_of(i ? VIRTUAL : POOLED, GRANULES);
        DRIVER(test_driver_refuse)(attributes[i]);
        pass(&plain, DIRECT);
        pass(&other, BOUNCED);
        DRIVER(test_driver_refuse)(NULL);
        ARRAY_END(&plain);
        ARRAY_END(&other);
    }
}

static void expect_no_exports(enum path path)
{
    warm_up(path);
    expect_refusal(NULL, path);
}

TEST(messages_are_bounced)
{
    expect_no_exports(BOUNCED);
}

TEST(messages_are_staged)
{
    expect_no_exports(STAGED);
}

TEST(a_kernel_without_pidfd_getfd_bounces_messages)
{
    enum { PIDFD_GETFD = 438 };
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PIDFD_GETFD, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    EXPECT(!prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) &&
           !prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter));
    expect_no_exports(BOUNCED);
}
