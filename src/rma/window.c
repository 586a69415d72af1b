#include "rma/window.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/sparse_array.h"
#include "coll/coll.h"
#include "comm/attribute.h"
#include "comm/create.h"
#include "comm/failure.h"
#include "comm/hints.h"
#include "engine/threads.h"
#include "rma/failure.h"
#include "rma/memory.h"
#include "rma/rdma.h"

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

// ---- Hints and names

static bool needs_thread(const struct window *window)
{
    if (window->size == 1 || info_get_bool(window->hints, "no_locks", false))
        return false;
    if (window->flavor == MPI_WIN_FLAVOR_SHARED)
        return window->local_count < window->size;
    bool is_private = window->flavor == MPI_WIN_FLAVOR_CREATE && window->bytes > 0;
    return is_private || window->flavor == MPI_WIN_FLAVOR_DYNAMIC || window->local_count < window->size;
}

static status serve_if_needed(struct window *window)
{
    if (window->served || !needs_thread(window))
        return OK;
    TRY(progress_thread_retain());
    window->served = true;
    return OK;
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
    hints_take_known(hints, plan->info);
    hints_set_memory_kinds(hints, parent, plan->info);
    return hints;
}

struct info *window_hints(struct window *window)
{
    if (!window->hints)
        window->hints = first_hints(&(struct window_plan){.flavor = window->flavor}, window->comm);
    return window->hints;
}

status window_set_hints(struct window *window, const struct info *given)
{
    hints_take_known(window_hints(window), given);
    return serve_if_needed(window);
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

// ---- Making and freeing

static void destroy(struct object *object)
{
    struct window *window = (struct window *)object;
    attributes_discard(&window->attributes);
    errhandler_assign(&window->errhandler, NULL);
    info_free(window->hints);
    comm_free(window->comm);
}

// Requests may keep the object alive a little longer, so its memory and members are released here.
void window_dismantle(struct window *window)
{
    map_remove(&windows, window->comm->context);
    if (window->served)
        progress_thread_release();
    for (struct window_member *member = window->newest_member, *next; member; member = next) {
        next = member->next;
        member_free(member);
    }
    rdma_withdraw(window);
    memory_withdraw(window);
    sparse_array_free(window->members, (size_t)window->size, sizeof(struct window_member *));
    exposures_clear(&window->exposures);
    free(window->local_members);
    object_drop_handle(&window->object);
}

static int compare_ranks(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static void find_local_members(struct window *window)
{
    window->local_members = allocate_zeroed((size_t)job.local_size, sizeof *window->local_members);
    for (int i = 0; i < job.local_size; i++) {
        int rank = group_rank_of(window->comm->group, process_in_job(job.id, job.local_ranks[i]));
        if (rank != MPI_UNDEFINED && window_is_local(window, rank))
            window->local_members[window->local_count++] = rank;
    }
    qsort(window->local_members, (size_t)window->local_count, sizeof(int), compare_ranks);
}

static struct window *begin_window(const struct window_plan *plan, struct comm *parent)
{
    struct window *window = object_new(OBJECT_WINDOW, sizeof *window, destroy);
    errhandler_assign(&window->errhandler, &unset_errhandler);
    window->comm = comm_duplicate(parent);
    window->size = parent->size;
    window->flavor = plan->flavor;
    window->base = plan->base;
    window->bytes = plan->size;
    if (plan->info || parent->session)
        window->hints = first_hints(plan, parent);
    window->members = sparse_array_new((size_t)window->size, sizeof(struct window_member *));
    window->exposures.own = (struct exposure){.size = plan->size, .unit = plan->unit};
    find_local_members(window);
    window_set_name(window, "");
    return window;
}

status window_new(const struct window_plan *plan, struct comm *parent, struct window **made)
{
    struct window *window = begin_window(plan, parent);
    status own_error = memory_expose(window, plan, &window->exposures.own);
    if (!own_error)
        own_error = window_reach(window, parent->rank, &window->self);
    if (!own_error)
        own_error = serve_if_needed(window);
    window->exposures.own.error_class = status_code(own_error);
    // Another member may access this one as soon as it has the exposure, so be ready to serve first.
    map_put(&windows, window->comm->context, window);
    // Exchange over the parent, which probably has its schedules and its collective segment already.
    status error = exposures_exchange(&window->exposures, parent);
    if (error) {
        if (comm_note_deaths(window->comm))
            window_free_failed(window);
        else
            window_dismantle(window);
        return own_error ? own_error : error;
    }
    set_attributes(window, plan->unit);
    window->comm->dependence = INDEPENDENT;
    *made = window;
    return OK;
}

status window_free(struct window *window)
{
    // A delete callback may free the window's memory, so every origin must be done with it first.
    if (!window->has_deleters) {
        int32_t has_deleters = attributes_have_deleters(window->attributes);
        TRY(coll_allreduce(&has_deleters, 1, TYPE_INT32_T, OP_MAX, window->comm));
        window->has_deleters = has_deleters;
    }
    TRY(attributes_delete_all(&window->object, &window->attributes));
    // A delete callback may fail, and its rank then call MPI_Win_free again. The others wait for it here.
    if (window->has_deleters)
        TRY(coll_barrier(window->comm));
    window_dismantle(window);
    return OK;
}
