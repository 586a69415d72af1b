#include "fortran/section.h"

#include "api/calls.h"
#include "base/memory.h"
#include "datatype/datatype.h"

#include <inttypes.h>
#include <string.h>

// A section as runs of equal length: its first dimensions, as far as they have no gaps, make one run.
struct runs {
    char *base;
    int64_t bytes, count;
    int rank;
    struct {
        int64_t count, step;
    } dimensions[DIMENSIONS_MAX];
};

static void find_runs(const struct descriptor *array, struct runs *runs)
{
    runs->base = array->base;
    runs->bytes = array->element_bytes;
    runs->count = 1;
    runs->rank = 0;
    for (int i = 0; i < array->rank; i++) {
        const struct dimension *dimension = &array->dimensions[i];
        int64_t count = larger(dimension->last - dimension->first + 1, 0);
        int64_t step = dimension->stride * array->stride_bytes;
        if (count == 1 || (runs->rank == 0 && step == runs->bytes)) {
            runs->bytes *= count;
        } else {
            runs->dimensions[runs->rank].count = count;
            runs->dimensions[runs->rank++].step = step;
            runs->count *= count;
        }
    }
}

static int64_t run_offset(const struct runs *runs, int64_t run)
{
    int64_t offset = 0;
    for (int i = 0; i < runs->rank; i++) {
        offset += run % runs->dimensions[i].count * runs->dimensions[i].step;
        run /= runs->dimensions[i].count;
    }
    return offset;
}

static bool section_has_gaps(const struct descriptor *array)
{
    struct runs runs;
    find_runs(array, &runs);
    return runs.count > 1 && runs.bytes > 0;
}

status section_check_whole(const struct descriptor *array)
{
    if (section_has_gaps(array))
        return fail(MPI_ERR_BUFFER, "this call needs contiguous memory, and the array section has gaps");
    return OK;
}

static void gather(const struct runs *runs, char *copy)
{
    struct buffer memory = buffer_locate_bytes(runs->base, runs->bytes);
    for (int64_t run = 0; run < runs->count; run++)
        buffer_read(&memory, run_offset(runs, run), copy + run * runs->bytes, runs->bytes);
}

static void scatter(const struct runs *runs, const char *copy)
{
    struct buffer memory = buffer_locate_bytes(runs->base, runs->bytes);
    for (int64_t run = 0; run < runs->count; run++)
        buffer_write(&memory, run_offset(runs, run), copy + run * runs->bytes, runs->bytes);
}

// A section that is only written is copied in too, since the call may leave parts of it alone.
void *section_stage(struct section *section)
{
    if (section_has_gaps(section->array)) {
        struct runs runs;
        find_runs(section->array, &runs);
        section->copy = allocate((size_t)(runs.count * runs.bytes));
        gather(&runs, section->copy);
    }
    return section_address(section);
}

// Makes the type of the first `elements` elements, of which a run has `per_run`.
static status make_type(const struct runs *runs, int64_t elements, int64_t per_run, struct datatype *element,
                        struct datatype **type)
{
    int64_t count = (elements + per_run - 1) / per_run;
    SCOPED int64_t *lengths = allocate_zeroed((size_t)count, sizeof *lengths);
    SCOPED int64_t *offsets = allocate_zeroed((size_t)count, sizeof *offsets);
    for (int64_t run = 0; run < count; run++) {
        lengths[run] = smaller(per_run, elements - run * per_run);
        offsets[run] = run_offset(runs, run);
    }
    TRY(api_type_create_hindexed(count, (struct numbers){lengths, true}, (struct numbers){offsets, true},
                                 element, type, true));
    return api_type_commit(type);
}

status section_describe(struct section *section, bool may_stage, int64_t *count, struct datatype **type)
{
    struct datatype *element = *type;
    // The call itself reports a bad count or type.
    if (!section_has_gaps(section->array) || *count <= 0 || !element || !element->committed || !element->size)
        return OK;
    struct runs runs;
    find_runs(section->array, &runs);
    int64_t bytes = runs.count * runs.bytes;
    if (*count > bytes / element->size)
        return fail(MPI_ERR_BUFFER,
                    "%" PRId64 " elements of %" PRId64 " bytes do not fit in an array section of %" PRId64
                    " bytes",
                    *count, element->size, bytes);
    if (element->contiguous && element->true_lower_bound == 0 && runs.bytes % element->size == 0) {
        TRY(make_type(&runs, *count, runs.bytes / element->size, element, &section->type));
        *count = 1;
        *type = section->type;
    } else if (may_stage) {
        section_stage(section);
    } else {
        return fail(MPI_ERR_BUFFER,
                    "this call cannot use a datatype that spans the gaps of an array section");
    }
    return OK;
}

// A request that works on a copy gets a type of its own, which wraps the one that it had. A second buffer
// wraps that in turn.
struct staged {
    struct request_type type;
    const struct request_type *inner;
    struct runs runs;
    char *copy;
    bool written, pending;
};

static struct staged *unwrap(struct request *request)
{
    struct staged *staged = container_of(request->type, struct staged, type);
    request->type = staged->inner;
    return staged;
}

static void deliver(struct staged *staged)
{
    if (staged->written && staged->pending)
        scatter(&staged->runs, staged->copy);
    staged->pending = false;
}

static status start_staged(struct request *request)
{
    struct staged *staged = unwrap(request);
    gather(&staged->runs, staged->copy);
    staged->pending = true;
    status result = staged->inner->start(request);
    request->type = &staged->type;
    return result;
}

static void query_staged(struct request *request)
{
    struct staged *staged = unwrap(request);
    if (staged->inner->query)
        staged->inner->query(request);
    deliver(staged);
    request->type = &staged->type;
}

static status destroy_staged(struct request *request)
{
    SCOPED struct staged *staged = unwrap(request);
    deliver(staged);
    status result = staged->inner->destroy ? staged->inner->destroy(request) : OK;
    free(staged->copy);
    return result;
}

static void wrap(struct request *request, const struct staged *prepared)
{
    struct staged *staged = duplicate(prepared, sizeof *prepared);
    staged->inner = request->type;
    staged->pending = request->active;
    staged->type = *request->type;
    staged->type.start = staged->inner->start ? start_staged : NULL;
    staged->type.query = query_staged;
    staged->type.destroy = destroy_staged;
    request->type = &staged->type;
}

void section_release(struct section *section, struct request *request)
{
    if (section->type) {
        api_type_free(&section->type);
        return;
    }
    struct staged staged = {.copy = section->copy, .written = section->written, .pending = true};
    find_runs(section->array, &staged.runs);
    if (request && request != &finished_request) {
        wrap(request, &staged);
        return;
    }
    deliver(&staged);
    free(section->copy);
}
