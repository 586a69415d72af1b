#include "rma/memory.h"

#include "base/memory.h"
#include "coll/coll.h"
#include "comm/hardware.h"
#include "comm/info.h"

#include <inttypes.h>
#include <unistd.h>

static struct block_name name_of(const struct shared_block *block)
{
    return (struct block_name){block->offset, block->bytes};
}

// Shared pages are accounted for only when touched, so nothing else would refuse an absurd size.
static status check_affordable(int64_t bytes)
{
    if (bytes / sysconf(_SC_PAGESIZE) >= sysconf(_SC_PHYS_PAGES))
        return fail(MPI_ERR_NO_MEM, "a window of %" PRId64 " bytes is more than this host's memory", bytes);
    return OK;
}

static int64_t alignment_wanted(const struct window_plan *plan)
{
    int64_t wanted = info_get_number(plan->info, "mpi_minimum_memory_alignment", 1);
    return wanted > 0 && wanted <= INT32_MAX && (wanted & (wanted - 1)) == 0 ? wanted : 1;
}

// As under Open MPI and MPICH, memory is private unless another rank of the host may map it.
static status allocate_block(const struct window *window, size_t bytes, struct shared_block *block)
{
    return (window->local_count > 1 ? shared_allocate : private_allocate)(bytes, block);
}

static status make_own_block(struct window *window, const struct window_plan *plan, struct exposure *own)
{
    bool allocates = plan->flavor == MPI_WIN_FLAVOR_ALLOCATE;
    int64_t alignment = larger(alignment_wanted(plan), (int64_t)2 * CACHE_LINE);
    if (allocates)
        TRY(check_affordable(plan->size));
    int64_t bytes = allocates ? alignment + plan->size : 0;
    size_t control_bytes =
        sizeof(struct window_control) +
        (size_t)job.local_size * (sizeof(struct atomic_accessor) + sizeof(struct revocable_counts));
    TRY(allocate_block(window, control_bytes + (size_t)bytes, &window->own_block));
    window->control = window->own_block.memory;
    own->control_block = name_of(&window->own_block);
    if (allocates)
        window->base = (char *)round_up((intptr_t)window->control + (intptr_t)control_bytes, alignment);
    return OK;
}

static status share_whole_block(struct window *window, int64_t bytes)
{
    struct {
        struct block_name name;
        int pid, shared_file;
    } owner = {{0}, getpid(), job.shared_file};
    struct shared_block *block = &window->whole_block;
    bool owns = window->comm->rank == 0;
    status error =
        owns ? (window->size > 1 ? shared_allocate : private_allocate)((size_t)larger(bytes, 1), block) : OK;
    if (owns && !error)
        owner.name = name_of(block);
    TRY(coll_bcast(&owner, sizeof owner, 0, window->comm));
    if (owns || !owner.name.bytes)
        return error;
    if (process_job(group_process(window->comm->group, 0)) == job.id)
        return shared_map(owner.name.offset, owner.name.bytes, block);
    return shared_map_from(owner.pid, owner.shared_file, owner.name.offset, owner.name.bytes, block);
}

// What each member asks of a shared window.
struct shared_part {
    int64_t size, alignment, may_pad;
    uint64_t host;
};

// Each member maps the block at a different page-aligned address. Alignment beyond a page therefore needs
// padding, and only the member that asked for it can compute the gap.
static int64_t room_to_align(const struct shared_part *part)
{
    return part->size > 0 ? larger(part->alignment - sysconf(_SC_PAGESIZE), 0) : 0;
}

static int64_t gap_to_align(const struct window *window, int64_t position, const struct shared_part *part)
{
    uintptr_t address = (uintptr_t)window->whole_block.memory + (uintptr_t)position;
    return room_to_align(part) ? (int64_t)(-address % (uint64_t)part->alignment) : 0;
}

// Each part is on pages of its own, and aligned as its member wants.
static status place_apart(struct window *window, const struct shared_part *parts, int64_t *position)
{
    int64_t total = 0;
    for (int rank = 0; rank < window->size; rank++) {
        *position = rank == window->comm->rank ? total : *position;
        total += room_to_align(&parts[rank]) + round_up(parts[rank].size, sysconf(_SC_PAGESIZE));
    }
    TRY(share_whole_block(window, total));
    *position += gap_to_align(window, *position, &parts[window->comm->rank]);
    return OK;
}

// Only the first part that is not empty is aligned.
static status place_in_a_row(struct window *window, const struct shared_part *parts, int64_t *position)
{
    int first = 0;
    int64_t total = 0;
    while (first < window->size - 1 && parts[first].size == 0)
        first++;
    for (int rank = 0; rank < window->size; rank++) {
        *position = rank == window->comm->rank ? total : *position;
        total += parts[rank].size;
    }
    status error = share_whole_block(window, room_to_align(&parts[first]) + total);
    int64_t gap = gap_to_align(window, 0, &parts[first]);
    if (room_to_align(&parts[first]))
        keep_first_error(&error, coll_bcast(&gap, sizeof gap, first, window->comm));
    *position += gap;
    return error;
}

// The parts are in rank order, and apart if every member allows that.
static status place_in_whole_block(struct window *window, const struct window_plan *plan)
{
    struct shared_part own = {plan->refusal ? 0 : plan->size, alignment_wanted(plan),
                              info_get_bool(plan->info, "alloc_shared_noncontig", false),
                              comm_host_id(window->comm)};
    SCOPED struct shared_part *parts = allocate_zeroed((size_t)window->size, sizeof *parts);
    TRY(coll_allgather(&own, sizeof own, parts, window->comm));
    bool apart = true;
    int64_t total = 0, position = 0;
    for (int rank = 0; rank < window->size; rank++) {
        if (parts[rank].host != own.host)
            return fail(MPI_ERR_RMA_SHARED,
                        "rank %d of the communicator shares no memory with this one: "
                        "split it with MPI_Comm_split_type first",
                        rank);
        apart &= parts[rank].may_pad != 0;
    }
    for (int rank = 0; rank < window->size; rank++) {
        TRY(check_affordable(parts[rank].size));
        total += parts[rank].size;
    }
    TRY(check_affordable(total));
    TRY((apart ? place_apart : place_in_a_row)(window, parts, &position));
    if (window->whole_block.memory)
        window->base = (char *)window->whole_block.memory + position;
    return OK;
}

status memory_expose(struct window *window, const struct window_plan *plan, struct exposure *own)
{
    if (plan->flavor == MPI_WIN_FLAVOR_SHARED)
        TRY(place_in_whole_block(window, plan));
    TRY(plan->refusal);
    TRY(make_own_block(window, plan, own));
    own->address = (uintptr_t)window->base;
    const struct shared_block *block = window->whole_block.memory ? &window->whole_block : &window->own_block;
    own->memory_position = own->address - (uintptr_t)block->memory;
    return OK;
}

void memory_withdraw(struct window *window)
{
    if (window->own_block.memory)
        shared_free(&window->own_block);
    if (window->whole_block.memory)
        (window->comm->rank == 0 ? shared_free : shared_unmap)(&window->whole_block);
    regions_clear(&window->attached);
}
