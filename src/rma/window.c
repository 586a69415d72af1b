#include "rma/window.h"

#include "base/map.h"
#include "base/memory.h"
#include "coll/coll.h"
#include "comm/allocation.h"
#include "comm/attribute.h"
#include "comm/create.h"
#include "comm/info.h"
#include "rma/listing.h"
#include "rma/target.h"
#include "rma/thread.h"
#include "transport/fabric.h"

#include <inttypes.h>
#include <unistd.h>

static struct map windows; // by context

struct window *window_with_context(uint64_t context)
{
    return map_get(&windows, context);
}

void window_each(void (*visit)(struct window *window, void *subject), void *subject)
{
    for (size_t i = 0; i < windows.capacity; i++)
        if (windows.slots[i].value)
            visit(windows.slots[i].value, subject);
}

// ---- Members

struct member *window_member(struct window *window, int rank)
{
    if (!window->members[rank]) {
        struct member *member = window->members[rank] = allocate_zeroed(1, sizeof *member);
        member->window = window;
        member->rank = rank;
        list_init(&member->outgoing.unanswered);
        list_init(&member->incoming.link);
    }
    return window->members[rank];
}

// A shared window is shared even where the user has sent all messages through the network.
bool window_has_neighbour(const struct window *window, int rank)
{
    process_id process = group_process(window->comm->group, rank);
    if (window->flavor != MPI_WIN_FLAVOR_SHARED)
        return fabric_shares_memory(process);
    return process_job(process) == job.id && job.host_of[process_rank(process)] == job.host;
}

static status map_once(struct block_name name, struct shared_block *block)
{
    return block->memory ? OK : shared_map(name.offset, name.bytes, block);
}

static status map_neighbour(struct member *member, const struct exposure *exposure)
{
    const struct window *window = member->window;
    TRY(map_once(exposure->control_block, &member->control_block));
    const struct shared_block *block = &member->memory_block;
    if (window->flavor == MPI_WIN_FLAVOR_SHARED)
        block = &window->whole_block;
    else if (window->flavor == MPI_WIN_FLAVOR_ALLOCATE)
        block = &member->control_block;
    else if (exposure->memory_block.bytes)
        TRY(map_once(exposure->memory_block, &member->memory_block));
    member->control = member->control_block.memory;
    member->direct = block->memory != NULL;
    member->memory = member->direct ? (char *)block->memory + exposure->memory_position : NULL;
    return OK;
}

status window_reach(struct window *window, int rank, struct member **target)
{
    struct member *member = *target = window_member(window, rank);
    if (member->reached)
        return OK;
    const struct exposure *exposure = &window->exposures[rank];
    member->size = exposure->size;
    member->unit = exposure->unit;
    if (member_is_self(member)) {
        member->control = window->control;
        member->memory = window->base;
        member->direct = true;
    } else if (window_has_neighbour(window, rank)) {
        TRY(map_neighbour(member, exposure));
    }
    member->reached = true;
    return OK;
}

static void free_member(struct member *member)
{
    if (member->control_block.memory)
        shared_unmap(&member->control_block);
    if (member->memory_block.memory)
        shared_unmap(&member->memory_block);
    if (member->outgoing.shape)
        object_release(&member->outgoing.shape->object);
    listing_unmap(member);
    target_forget(member);
    free(member);
}

// ---- Hints and names

static bool needs_thread(const struct window *window)
{
    if (window->size == 1 || window->flavor == MPI_WIN_FLAVOR_SHARED ||
        info_get_bool(window->hints, "no_locks", false))
        return false;
    bool is_private = window->bytes > 0 && !window->exposures[window->comm->rank].memory_block.bytes;
    return is_private || window->flavor == MPI_WIN_FLAVOR_DYNAMIC || window->neighbour_count < window->size;
}

static status serve_if_needed(struct window *window)
{
    if (window->served || !needs_thread(window))
        return OK;
    TRY(thread_retain());
    window->served = true;
    return OK;
}

status window_set_hints(struct window *window, const struct info *given)
{
    struct info *changes = info_duplicate(given);
    info_delete(changes, "mpi_memory_alloc_kinds");
    info_update(window->hints, changes);
    info_free(changes);
    return serve_if_needed(window);
}

static struct info *first_hints(const struct window_plan *plan, const struct comm *parent)
{
    struct info *hints = info_new();
    info_set(hints, "no_locks", "false");
    info_set(hints, "accumulate_ordering", "rar,raw,war,waw");
    info_set(hints, "accumulate_ops", "same_op_no_op");
    info_set(hints, "mpi_accumulate_granularity", "0");
    info_set(hints, "same_size", "false");
    info_set(hints, "same_disp_unit", "false");
    if (plan->flavor == MPI_WIN_FLAVOR_SHARED || plan->flavor == MPI_WIN_FLAVOR_ALLOCATE)
        info_set(hints, "alloc_shared_noncontig", "false");
    info_update(hints, plan->info);
    info_set_memory_kinds(hints, parent, plan->info);
    return hints;
}

void window_set_name(struct window *window, const char *name)
{
    snprintf(window->name, sizeof window->name, "%s", name);
    char *label = window->comm->name;
    if (*name)
        snprintf(label, MPI_MAX_OBJECT_NAME, "window %.100s", name);
    else
        snprintf(label, MPI_MAX_OBJECT_NAME, "a window of %d rank%s", window->size,
                 window->size > 1 ? "s" : "");
}

static void set_attributes(struct window *window, int64_t unit)
{
    struct attribute **list = &window->attributes;
    attribute_set_builtin(list, KEYVAL_WIN_BASE,
                          (struct attribute_value){ATTRIBUTE_POINTER, .pointer = window->base});
    attribute_set_builtin(list, KEYVAL_WIN_SIZE,
                          (struct attribute_value){ATTRIBUTE_ADDRESS, .address = window->bytes});
    attribute_set_builtin(list, KEYVAL_WIN_DISP_UNIT,
                          (struct attribute_value){ATTRIBUTE_INT, .integer = (int)unit});
    attribute_set_builtin(list, KEYVAL_WIN_CREATE_FLAVOR,
                          (struct attribute_value){ATTRIBUTE_INT, .integer = window->flavor});
    attribute_set_builtin(list, KEYVAL_WIN_MODEL,
                          (struct attribute_value){ATTRIBUTE_INT, .integer = MPI_WIN_UNIFIED});
}

// ---- Memory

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

static status make_own_block(struct window *window, const struct window_plan *plan, struct exposure *own)
{
    bool allocates = plan->flavor == MPI_WIN_FLAVOR_ALLOCATE;
    int64_t alignment = larger(alignment_wanted(plan), (int64_t)2 * CACHE_LINE);
    if (allocates)
        TRY(check_affordable(plan->size));
    int64_t bytes = allocates ? alignment + plan->size : 0;
    TRY(shared_allocate(sizeof(struct control) + (size_t)bytes, &window->own_block));
    window->control = window->own_block.memory;
    own->control_block = name_of(&window->own_block);
    if (allocates)
        window->base = (char *)round_up((intptr_t)(window->control + 1), alignment);
    return OK;
}

static status share_whole_block(struct window *window, int64_t bytes)
{
    struct block_name name = {0};
    status error = OK;
    if (window->comm->rank == 0 && !(error = shared_allocate((size_t)larger(bytes, 1), &window->whole_block)))
        name = name_of(&window->whole_block);
    TRY(coll_bcast(&name, sizeof name, 0, window->comm));
    return error || !name.bytes ? error : map_once(name, &window->whole_block);
}

// The parts follow one another in rank order, each on pages of its own if every member allows that.
static status place_in_whole_block(struct window *window, const struct window_plan *plan)
{
    struct part {
        int64_t size, may_pad;
    } own = {plan->size, info_get_bool(plan->info, "alloc_shared_noncontig", false)};
    SCOPED struct part *parts = allocate_zeroed((size_t)window->size, sizeof *parts);
    TRY(coll_allgather(&own, sizeof own, parts, window->comm));
    int64_t unit = sysconf(_SC_PAGESIZE), total = 0, position = 0;
    for (int rank = 0; rank < window->size; rank++) {
        if (!window_has_neighbour(window, rank))
            return fail(MPI_ERR_RMA_SHARED,
                        "rank %d of the communicator is on another host or in another job: "
                        "split it with MPI_Comm_split_type first",
                        rank);
        unit = parts[rank].may_pad ? unit : 1;
    }
    for (int rank = 0; rank < window->size; rank++) {
        position = rank == window->comm->rank ? total : position;
        TRY(check_affordable(parts[rank].size));
        total += round_up(parts[rank].size, unit);
    }
    TRY(check_affordable(total));
    TRY(share_whole_block(window, total));
    if (window->whole_block.memory)
        window->base = (char *)window->whole_block.memory + position;
    return OK;
}

static status expose(struct window *window, const struct window_plan *plan, struct exposure *own)
{
    const struct shared_block *block = &window->own_block;
    if (plan->flavor == MPI_WIN_FLAVOR_SHARED) {
        TRY(place_in_whole_block(window, plan));
        block = &window->whole_block;
    } else if (plan->flavor != MPI_WIN_FLAVOR_ALLOCATE) {
        block = allocation_find(plan->base, (size_t)plan->size);
    }
    TRY(make_own_block(window, plan, own));
    own->address = (uintptr_t)window->base;
    if (block) {
        own->memory_block = name_of(block);
        own->memory_position = own->address - (uintptr_t)block->memory;
    }
    window->exposures[window->comm->rank] = *own;
    return serve_if_needed(window);
}

// ---- Making and freeing

static void destroy(struct object *object)
{
    struct window *window = (struct window *)object;
    attributes_discard(&window->attributes);
    errhandler_assign(&window->errhandler, NULL);
    info_free(window->hints);
    comm_free(window->comm);
}

// Requests may keep the object a little longer, but nothing of this.
static void dismantle(struct window *window)
{
    map_remove(&windows, window->comm->context);
    if (window->served)
        thread_release();
    for (int rank = 0; rank < window->size; rank++)
        if (window->members[rank])
            free_member(window->members[rank]);
    if (window->own_block.memory)
        shared_free(&window->own_block);
    if (window->whole_block.memory)
        (window->comm->rank == 0 ? shared_free : shared_unmap)(&window->whole_block);
    regions_clear(&window->attached);
    free(window->members);
    free(window->exposures);
    free(window->neighbours);
    object_drop_handle(&window->object);
}

static struct window *begin_window(const struct window_plan *plan, struct comm *parent)
{
    struct window *window = object_new(OBJECT_WINDOW, sizeof *window, destroy);
    errhandler_assign(&window->errhandler, &builtin_errhandlers[ERRHANDLER_ERRORS_ARE_FATAL]);
    window->comm = comm_duplicate(parent);
    window->size = parent->size;
    window->flavor = plan->flavor;
    window->base = plan->base;
    window->bytes = plan->size;
    window->hints = first_hints(plan, parent);
    window->members = allocate_zeroed((size_t)window->size, sizeof(struct member *));
    window->exposures = allocate_zeroed((size_t)window->size, sizeof *window->exposures);
    window->neighbours = allocate_zeroed((size_t)job.local_size, sizeof *window->neighbours);
    for (int rank = 0; rank < window->size; rank++)
        if (window_has_neighbour(window, rank))
            window->neighbours[window->neighbour_count++] = rank;
    window_set_name(window, "");
    return window;
}

// No member can access this one before it has this exposure, so from here on it must be ready to serve.
static status exchange_exposures(struct window *window, const struct exposure *own)
{
    target_start();
    map_put(&windows, window->comm->context, window);
    TRY(coll_allgather(own, sizeof *own, window->exposures, window->comm));
    for (int rank = 0; rank < window->size; rank++)
        if (window->exposures[rank].failed)
            return fail(MPI_ERR_NO_MEM, "rank %d could not make its part of the window", rank);
    return OK;
}

status window_new(const struct window_plan *plan, struct comm *parent, struct window **made)
{
    struct window *window = begin_window(plan, parent);
    struct exposure own = {.size = plan->size, .unit = plan->unit};
    status own_error = expose(window, plan, &own);
    own.failed = own_error != OK;
    status error = exchange_exposures(window, &own);
    if (error) {
        dismantle(window);
        return own_error ? own_error : error;
    }
    set_attributes(window, plan->unit);
    *made = window;
    return OK;
}

status window_free(struct window *window)
{
    TRY(attributes_delete_all(&window->object, &window->attributes));
    TRY(coll_barrier(window->comm));
    dismantle(window);
    return OK;
}
