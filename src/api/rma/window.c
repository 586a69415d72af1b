// The calls that make, free and describe windows.
#include "api/calls.h"
#include "api/rma/checks.h"
#include "api/strings.h"
#include "comm/failure.h"
#include "comm/info.h"
#include "device/device.h"
#include "rma/epochs.h"
#include "rma/failure.h"

#include <inttypes.h>

static status check_memory(const void *base, int64_t size, bool needs_base)
{
    if (size < 0)
        return fail(MPI_ERR_SIZE, "the size is %" PRId64 " bytes, and must not be negative", size);
    if (needs_base && size > 0 && !base)
        return fail(MPI_ERR_ARG, "the base of %" PRId64 " bytes is NULL", size);
    struct allocation allocation;
    if (needs_base && size > 0 && device_find(base, &allocation) && allocation.where != ALLOCATED_MANAGED)
        return fail(MPI_ERR_ARG,
                    "the memory is a GPU's own, which a window cannot expose: use host, pinned or "
                    "managed memory (origin buffers may be anywhere)");
    return OK;
}

static status check_plan(const struct window_plan *plan)
{
    TRY(check_memory(plan->base, plan->size, plan->flavor == MPI_WIN_FLAVOR_CREATE));
    if (plan->unit <= 0)
        return fail(MPI_ERR_DISP, "the displacement unit is %" PRId64 ", and must be positive", plan->unit);
    return OK;
}

// A rank whose arguments are bad still takes part, so that the others fail too and do not wait for it.
static status make(struct window_plan plan, struct comm *comm, struct window **window)
{
    if (comm_is_inter(comm))
        return fail(MPI_ERR_COMM, "a window cannot be made on an intercommunicator");
    plan.refusal = check_plan(&plan);
    return window_new(&plan, comm, window);
}

static status make_with_memory(struct window_plan plan, struct comm *comm, void **base,
                               struct window **window)
{
    TRY(make(plan, comm, window));
    *base = (*window)->base;
    return OK;
}

status api_win_create(void *base, int64_t size, int64_t disp_unit, struct info *info, struct comm *comm,
                      struct window **win)
{
    return make((struct window_plan){MPI_WIN_FLAVOR_CREATE, base, size, disp_unit, info, OK}, comm, win);
}

status api_win_create_dynamic(struct info *info, struct comm *comm, struct window **win)
{
    return make((struct window_plan){MPI_WIN_FLAVOR_DYNAMIC, NULL, 0, 1, info, OK}, comm, win);
}

status api_win_allocate(int64_t size, int64_t disp_unit, struct info *info, struct comm *comm, void **baseptr,
                        struct window **win)
{
    return make_with_memory((struct window_plan){MPI_WIN_FLAVOR_ALLOCATE, NULL, size, disp_unit, info, OK},
                            comm, baseptr, win);
}

status api_win_allocate_shared(int64_t size, int64_t disp_unit, struct info *info, struct comm *comm,
                               void **baseptr, struct window **win)
{
    return make_with_memory((struct window_plan){MPI_WIN_FLAVOR_SHARED, NULL, size, disp_unit, info, OK},
                            comm, baseptr, win);
}

status api_win_free(struct window **win)
{
    status error = epochs_end(*win);
    if (!error)
        error = window_free(*win);
    TRY(error && comm_note_deaths((*win)->comm) ? window_free_failed(*win) : error);
    *win = NULL;
    return OK;
}

static int first_rank_with_memory(const struct window *window)
{
    for (int rank = 0; rank < window->size; rank++)
        if (exposures_get(&window->exposures, window->comm, rank).size > 0)
            return rank;
    return 0;
}

status api_win_shared_query(struct window *win, int rank, int64_t *size, int64_t *disp_unit, void **baseptr)
{
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return fail(MPI_ERR_RMA_FLAVOR, "a dynamic window has no memory to share");
    TRY(check_window_rank(win, rank));
    struct window_member *member;
    TRY(window_reach(win, rank == MPI_PROC_NULL ? first_rank_with_memory(win) : rank, &member));
    // A shared window's members in other jobs are accessed by messages, but their memory is mapped too.
    char *whole = win->whole_block.memory;
    *size = member->direct || whole ? member->size : 0;
    *disp_unit = member->unit;
    *baseptr = *size == 0 ? NULL
               : whole    ? whole + exposures_get(&win->exposures, win->comm, member->rank).memory_position
                          : member->memory;
    return OK;
}

static status check_dynamic(const struct window *window)
{
    if (window->flavor != MPI_WIN_FLAVOR_DYNAMIC)
        return fail(MPI_ERR_RMA_FLAVOR, "%s is not from MPI_Win_create_dynamic", window_label(window));
    return OK;
}

status api_win_attach(struct window *win, void *base, int64_t size)
{
    TRY(check_dynamic(win));
    TRY(check_memory(base, size, true));
    return regions_attach(&win->attached, base, size);
}

status api_win_detach(struct window *win, const void *base)
{
    TRY(check_dynamic(win));
    return regions_detach(&win->attached, base);
}

status api_win_get_group(struct window *win, struct group **group)
{
    *group = object_add_handle(&win->comm->group->object);
    return OK;
}

status api_win_set_info(struct window *win, struct info *info)
{
    return window_set_hints(win, info);
}

status api_win_get_info(struct window *win, struct info **info_used)
{
    *info_used = info_duplicate(window_hints(win));
    return OK;
}

status api_win_set_name(struct window *win, const char *win_name)
{
    char name[MPI_MAX_OBJECT_NAME];
    keep_name(win_name, name);
    window_set_name(win, name);
    return OK;
}

status api_win_get_name(struct window *win, char *win_name, int *resultlen)
{
    *resultlen = give_string(win ? win->name : "MPI_WIN_NULL", win_name, MPI_MAX_OBJECT_NAME);
    return OK;
}
