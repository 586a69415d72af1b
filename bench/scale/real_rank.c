// A rank of the one real host. It makes what a large program would, and prints what each step has cost it:
//
//   step, kilobytes of memory, new peers on other hosts, packets to those, their bytes
#include "api/calls.h"
#include "api/env/abi.h"
#include "comm/comm.h"
#include "job.h"
#include "op/op.h"

#include <inttypes.h>
#include <stdlib.h>

const struct abi_identity abi_identity = {.major = 1, .info_key_bytes = 256};

enum { HALO_BYTES = 4096 };

static void check(status result)
{
    if (result)
        die("%s", status_message(result));
}

// Private memory, and this rank's share of what the host's ranks share. Code is left out.
static int64_t kilobytes_in_use(void)
{
    FILE *in = fopen("/proc/self/smaps_rollup", "re");
    int64_t sum = 0;
    for (char line[128]; in && fgets(line, sizeof line, in);)
        if (strncmp(line, "Pss_Anon:", strlen("Pss_Anon:")) == 0 ||
            strncmp(line, "Pss_Shmem:", strlen("Pss_Shmem:")) == 0)
            sum += strtol(strchr(line, ':') + 1, NULL, 10);
    if (!in || fclose(in) || sum == 0)
        die("measuring memory needs Linux 5.3");
    return sum;
}

static void report(const char *step)
{
    static int64_t kilobytes_before;
    static struct simulated_traffic before;
    int64_t kilobytes = kilobytes_in_use();
    struct simulated_traffic now = simulated_traffic;
    if (step)
        printf("%s,%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 "\n", step, kilobytes - kilobytes_before,
               now.peers - before.peers, now.packets - before.packets, now.bytes - before.bytes);
    kilobytes_before = kilobytes;
    before = now;
}

static void use(struct comm *comm)
{
    check(api_allreduce(&(int){1}, &(int){0}, 1, &builtin_types[TYPE_INT32_T], &builtin_ops[OP_MAX], comm));
}

static void make_grids(void)
{
    struct comm *comm, *grid;
    int lengths[3] = {0}, periodic[3] = {1, 1, 1}, kept[][3] = {{1, 0, 1}, {1, 1, 0}, {0, 1, 0}};
    check(api_comm_dup(&comm_world, &comm));
    use(comm);
    check(api_dims_create(job.size, 3, lengths));
    check(api_cart_create(&comm_world, 3, lengths, periodic, false, &grid));
    use(grid);
    for (size_t i = 0; i < LENGTH(kept); i++) {
        check(api_cart_sub(grid, kept[i], &comm));
        use(comm);
    }
}

static void make_splits(void)
{
    struct comm *comm;
    for (int block = 1; block <= 4; block *= 2) {
        check(api_comm_split(&comm_world, job.rank / block % 2, job.rank, &comm));
        use(comm);
    }
    check(api_comm_split_type(&comm_world, MPI_COMM_TYPE_SHARED, 0, NULL, &comm));
    use(comm);
}

static void exchange_halos(const int *neighbours)
{
    static char halos[2][HALO_BYTES];
    struct datatype *byte = &builtin_types[TYPE_BYTE];
    for (int i = 0; i < NEIGHBOURS; i++) {
        struct request *requests[2];
        check(api_irecv(halos[0], HALO_BYTES, byte, neighbours[NEIGHBOURS - 1 - i], i, &comm_world,
                        &requests[0]));
        check(api_isend(halos[1], HALO_BYTES, byte, neighbours[i], i, &comm_world, &requests[1]));
        check(api_waitall(LENGTH(requests), requests, NULL));
    }
}

int main(void)
{
    report(NULL);
    check(api_init(NULL, NULL));
    report("start");
    int neighbours[NEIGHBOURS];
    for (int i = 0; i < NEIGHBOURS; i++)
        neighbours[i] = neighbour_of(job.rank, job.size, i);
    exchange_halos(neighbours);
    report("26 neighbours");
    make_grids();
    report("5 grids and copies");
    make_splits();
    report("4 splits");

    struct comm *graph;
    check(api_dist_graph_create(&comm_world, 1, &job.rank, &(int){NEIGHBOURS}, neighbours, MPI_UNWEIGHTED,
                                NULL, false, &graph));
    report("a graph");
    struct window *window;
    void *base;
    check(api_win_allocate(8, 8, NULL, &comm_world, &base, &window));
    report("a window");
    check(api_win_allocate(job.rank, 1, NULL, &comm_world, &base, &window));
    report("an uneven window");
    struct file *file;
    check(api_file_open(&comm_world, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, NULL, &file));
    report("an open file");
    check(api_barrier(
        &comm_world)); // rank 0 has heard only from simulated ranks that the others have opened it
    check(api_file_close(&file));
    check(api_finalize());
    return 0;
}
