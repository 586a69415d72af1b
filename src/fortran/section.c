#include "fortran/section.h"

#include "api/calls.h"
#include "base/memory.h"
#include "datatype/copy.h"
#include "datatype/datatype.h"

#include <inttypes.h>
#include <string.h>

// A section as blocks of equal length. Its first dimensions, as far as they have no gaps, make one block.
struct section_blocks {
    char *base;
    int64_t bytes, count;
    int rank;
    struct dimension dimensions[DIMENSIONS_MAX];
};

static void find_blocks(const struct descriptor *array, struct section_blocks *blocks)
{
    blocks->base = array->base;
    blocks->bytes = descriptor_element_bytes(array);
    blocks->count = 1;
    blocks->rank = 0;
    for (int i = 0, rank = descriptor_rank(array); i < rank; i++) {
        struct dimension dimension = descriptor_dimension(array, i);
        if (dimension.count == 1 || (blocks->rank == 0 && dimension.stride_bytes == blocks->bytes)) {
            blocks->bytes *= dimension.count;
        } else {
            blocks->dimensions[blocks->rank++] = dimension;
            blocks->count *= dimension.count;
        }
    }
}

static int64_t block_offset(const struct section_blocks *blocks, int64_t block)
{
    int64_t offset = 0;
    for (int i = 0; i < blocks->rank; i++) {
        offset += block % blocks->dimensions[i].count * blocks->dimensions[i].stride_bytes;
        block /= blocks->dimensions[i].count;
    }
    return offset;
}

bool section_has_gaps(const struct descriptor *array)
{
    struct section_blocks blocks;
    find_blocks(array, &blocks);
    return blocks.count > 1 && blocks.bytes > 0;
}

status section_check_whole(const struct descriptor *array)
{
    if (section_has_gaps(array))
        return fail(MPI_ERR_BUFFER, "this call needs contiguous memory, and the array section has gaps");
    return OK;
}

// Row by row, where a row is the blocks along the first dimension. Device memory goes block by block.
static void copy_blocks(const struct section_blocks *blocks, char *copy, bool gathers)
{
    struct buffer memory = buffer_locate_bytes(blocks->base, blocks->bytes);
    struct dimension row = blocks->dimensions[0];
    for (int64_t block = 0; block < blocks->count; block += memory.layout ? 1 : row.count) {
        int64_t offset = block_offset(blocks, block);
        char *packed = copy + block * blocks->bytes;
        uintptr_t first = (uintptr_t)blocks->base + (uintptr_t)offset;
        if (memory.layout && gathers)
            buffer_read(&memory, offset, packed, blocks->bytes);
        else if (memory.layout)
            buffer_write(&memory, offset, packed, blocks->bytes);
        else
            copy_strided(gathers ? PACK : UNPACK, packed, first, &ONE_ROW,
                         &(struct axis){row.count, row.stride_bytes, blocks->bytes}, blocks->bytes);
    }
}

static void gather(const struct section_blocks *blocks, char *copy)
{
    copy_blocks(blocks, copy, true);
}

static void scatter(const struct section_blocks *blocks, char *copy)
{
    copy_blocks(blocks, copy, false);
}

// A section that is only written is copied in too, since the call may leave parts of it alone.
void *section_stage(struct section *section)
{
    if (section_has_gaps(section->array)) {
        struct section_blocks blocks;
        find_blocks(section->array, &blocks);
        section->copy = allocate((size_t)(blocks.count * blocks.bytes));
        gather(&blocks, section->copy);
    }
    return section_address(section);
}

static struct datatype *type_in_array(const void *array, int64_t i)
{
    return ((struct datatype *const *)array)[i];
}

// Makes the type of the first `elements` elements within the first `rank` dimensions: some whole steps along
// the last of those, and what is left of one more.
static status make_type(const struct section_blocks *blocks, int rank, int64_t elements,
                        struct datatype *element, struct datatype **type)
{
    static const struct datatypes_access in_array = {.get = type_in_array};
    if (rank == 0)
        return api_type_contiguous(elements, element, type, true);
    int64_t per_step = blocks->bytes / element->size, stride = blocks->dimensions[rank - 1].stride_bytes;
    for (int i = 0; i < rank - 1; i++)
        per_step *= blocks->dimensions[i].count;
    int64_t steps = elements / per_step, rest = elements % per_step;
    struct datatype *step = NULL, *parts[2] = {NULL, NULL};
    TRY(make_type(blocks, rank - 1, per_step, element, &step));
    status result = api_type_create_hvector(steps, 1, stride, step, rest ? &parts[0] : type, true);
    api_type_free(&step);
    if (result || !rest)
        return result;
    result = make_type(blocks, rank - 1, rest, element, &parts[1]);
    if (!result) {
        result = api_type_create_struct(2, (struct numbers){(int64_t[]){1, 1}, true},
                                        (struct numbers){(int64_t[]){0, steps * stride}, true},
                                        (struct datatypes){parts, &in_array}, type, true);
        api_type_free(&parts[1]);
    }
    api_type_free(&parts[0]);
    return result;
}

status section_describe(struct section *section, bool may_stage, int64_t *count, struct datatype **type)
{
    enum { COPIED_BYTES_MAX = 1024 };
    struct datatype *element = *type;
    // The call itself reports a bad count or type.
    if (!section_has_gaps(section->array) || *count <= 0 || !element || !element->committed || !element->size)
        return OK;
    struct section_blocks blocks;
    find_blocks(section->array, &blocks);
    int64_t bytes = blocks.count * blocks.bytes;
    if (*count > bytes / element->size)
        return fail(MPI_ERR_BUFFER,
                    "%" PRId64 " elements of %" PRId64 " bytes do not fit in an array section of %" PRId64
                    " bytes",
                    *count, element->size, bytes);
    bool is_quicker_copied =
        may_stage && !section->has_request && bytes <= COPIED_BYTES_MAX && *count * element->size == bytes;
    if (!is_quicker_copied && element->contiguous && element->true_lower_bound == 0 &&
        blocks.bytes % element->size == 0) {
        TRY(make_type(&blocks, blocks.rank, *count, element, &section->type));
        TRY(api_type_commit(&section->type));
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

// A request that works on a copy gets a request type that wraps its original one, to copy in at each start
// and out on completion. A call with two such buffers has two wrappers.
struct staged {
    struct request_type type;
    const struct request_type *inner;
    struct section_blocks blocks;
    char *copy;
    bool written, pending;
};

static struct staged *unwrap(struct request *request)
{
    struct staged *staged = container_of(request->type, struct staged, type);
    request->type = staged->inner;
    return staged;
}

static void copy_back(struct staged *staged)
{
    if (staged->written && staged->pending)
        scatter(&staged->blocks, staged->copy);
    staged->pending = false;
}

static status start_staged(struct request *request)
{
    struct staged *staged = unwrap(request);
    gather(&staged->blocks, staged->copy);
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
    copy_back(staged);
    request->type = &staged->type;
}

static status destroy_staged(struct request *request)
{
    SCOPED struct staged *staged = unwrap(request);
    copy_back(staged);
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
    find_blocks(section->array, &staged.blocks);
    if (request && request != &finished_request) {
        wrap(request, &staged);
        return;
    }
    copy_back(&staged);
    free(section->copy);
}
