#include "rma/exposures.h"

#include "base/memory.h"
#include "coll/by_host.h"
#include "coll/coll.h"

#include <inttypes.h>

struct table_row {
    int64_t size, unit;
};

static status check_exposure(const struct exposure *exposure, int rank)
{
    if (!exposure->error_class)
        return OK;
    return fail(exposure->error_class,
                "rank %d could not make its part of the window, with a size of %" PRId64
                " and a displacement unit of %" PRId64,
                rank, exposure->size, exposure->unit);
}

static status gather_near(struct exposures *exposures, struct comm *near)
{
    exposures->near = near->group;
    object_retain(&near->group->object);
    exposures->of_near = allocate((size_t)near->size * sizeof *exposures->of_near);
    return coll_allgather(&exposures->own, sizeof exposures->own, exposures->of_near, near);
}

// Finds the first member that has failed, and whether all have one size and unit.
static status compare(const struct exposure *own, struct comm *comm, bool *are_alike)
{
    uint64_t size = (uint64_t)own->size, unit = (uint64_t)own->unit;
    uint64_t highest[] = {size, ~size, unit, ~unit, own->error_class ? ~(uint64_t)comm->rank : 0};
    TRY(coll_allreduce(highest, LENGTH(highest), TYPE_UINT64_T, OP_MAX, comm));
    *are_alike = highest[0] == ~highest[1] && highest[2] == ~highest[3];
    if (!highest[4])
        return OK;
    struct exposure failed = *own;
    TRY(coll_bcast(&failed, sizeof failed, (int)~highest[4], comm));
    return check_exposure(&failed, (int)~highest[4]);
}

static status map_table(struct shared_block *table, struct comm *comm, struct comm *host)
{
    status error =
        host->rank == 0 ? shared_allocate((size_t)comm->size * sizeof(struct table_row), table) : OK;
    struct block_name name = {table->offset, error ? 0 : table->bytes};
    TRY(coll_bcast(&name, sizeof name, 0, host));
    if (host->rank != 0 && name.bytes)
        error = shared_map(name.offset, name.bytes, table);
    int32_t has_failed = error != OK;
    TRY(coll_allreduce(&has_failed, 1, TYPE_INT32_T, OP_MAX, comm));
    return error || !has_failed ? error
                                : fail(MPI_ERR_NO_MEM, "another rank has no memory for the window's sizes");
}

// Each host's leader writes the rows of its host, and the leaders combine their tables.
static status fill_table(struct exposures *exposures, struct comm *comm, struct comm *host)
{
    TRY(map_table(&exposures->table, comm, host));
    struct comm *leaders = comm_of_leaders(comm);
    if (leaders) {
        struct table_row *rows = exposures->table.memory;
        for (int i = 0; i < host->size; i++)
            rows[group_rank_of(comm->group, group_process(host->group, i))] =
                (struct table_row){exposures->of_near[i].size, exposures->of_near[i].unit};
        status error = coll_allreduce(rows, 2 * (int64_t)comm->size, TYPE_INT64_T, OP_MAX, leaders);
        comm_free(leaders);
        TRY(error);
    }
    return coll_barrier(host);
}

// Members of several jobs may share a host without knowing it.
status exposures_exchange(struct exposures *exposures, struct comm *comm)
{
    if (comm_spans_jobs(comm) || hosts_of(comm)->count == 1) {
        TRY(gather_near(exposures, comm));
        for (int rank = 0; rank < comm->size; rank++)
            TRY(check_exposure(&exposures->of_near[rank], rank));
        return OK;
    }
    bool are_alike = false;
    TRY(compare(&exposures->own, comm, &are_alike));
    struct comm *host = comm_of_host(comm);
    status error = gather_near(exposures, host);
    if (!error && !are_alike)
        error = fill_table(exposures, comm, host);
    comm_free(host);
    return error;
}

struct exposure exposures_get(const struct exposures *exposures, const struct comm *comm, int rank)
{
    if (rank == comm->rank)
        return exposures->own;
    int near = group_rank_of(exposures->near, group_process(comm->group, rank));
    if (near != MPI_UNDEFINED)
        return exposures->of_near[near];
    const struct table_row *rows = exposures->table.memory;
    return (struct exposure){.size = rows ? rows[rank].size : exposures->own.size,
                             .unit = rows ? rows[rank].unit : exposures->own.unit};
}

void exposures_clear(struct exposures *exposures)
{
    if (exposures->table.memory)
        (exposures->near->rank == 0 ? shared_free : shared_unmap)(&exposures->table);
    if (exposures->near)
        object_release(&exposures->near->object);
    free(exposures->of_near);
}
