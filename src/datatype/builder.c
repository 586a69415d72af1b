#include "datatype/builder.h"

#include "base/memory.h"
#include "comm/attribute.h"
#include "datatype/contents.h"

static int64_t narrow(struct builder *builder, wide_int value)
{
    if (unlikely(value > INT64_MAX || value < -INT64_MAX) && !builder->error)
        builder->error = fail(MPI_ERR_VALUE_TOO_LARGE, "the datatype's size or bounds overflow 64 bits");
    return builder->error ? 0 : (int64_t)value;
}

// `lowest` and `highest` are the displacements of the outermost copies.
static void add_bounds(struct builder *builder, const struct datatype *type, wide_int lowest,
                       wide_int highest)
{
    struct datatype *sum = &builder->sum;
    int64_t lower = narrow(builder, lowest + type->lower_bound);
    int64_t upper = narrow(builder, highest + type->lower_bound + type->extent);
    if (!builder->bounded || type->lower_marked > sum->lower_marked ||
        (type->lower_marked == sum->lower_marked && lower < sum->lower_bound))
        sum->lower_bound = lower;
    if (!builder->bounded || type->upper_marked > sum->upper_marked ||
        (type->upper_marked == sum->upper_marked && upper > builder->upper_bound))
        builder->upper_bound = upper;
    sum->lower_marked |= type->lower_marked;
    sum->upper_marked |= type->upper_marked;
    builder->bounded = true;
}

static void add_data(struct builder *builder, const struct datatype *type, int64_t count, wide_int lowest,
                     wide_int highest)
{
    struct datatype *sum = &builder->sum;
    bool first = sum->size == 0;
    int64_t lower = narrow(builder, lowest + type->true_lower_bound);
    int64_t upper = narrow(builder, highest + type->true_lower_bound + type->true_extent);
    sum->nonmonotonic |= type->nonmonotonic || (!first && lower < builder->true_upper_bound);
    sum->true_lower_bound = first ? lower : smaller(lower, sum->true_lower_bound);
    builder->true_upper_bound = first ? upper : larger(upper, builder->true_upper_bound);
    sum->true_extent = narrow(builder, (wide_int)builder->true_upper_bound - sum->true_lower_bound);
    sum->element = first || sum->element == type->element ? type->element : NULL;
    sum->basic = first || sum->basic == type->basic ? type->basic : NULL;
    sum->size = narrow(builder, sum->size + (wide_int)count * type->size);
    sum->external_size = narrow(builder, sum->external_size + (wide_int)count * type->external_size);
    sum->basic_count = narrow(builder, sum->basic_count + (wide_int)count * type->basic_count);
    sum->alignment = (int)larger(sum->alignment, type->alignment);
}

static void add_part(struct builder *builder, struct pattern part)
{
    if (builder->part_count == builder->capacity) {
        builder->capacity = 2 * builder->capacity + 4;
        builder->parts = reallocate(builder->parts, (size_t)builder->capacity, sizeof part);
    }
    builder->parts[builder->part_count++] = part;
}

void builder_add(struct builder *builder, wide_int displacement, const struct datatype *type, int64_t count,
                 wide_int stride)
{
    // A block of length 0 still sets the element type, so that predefined operations accept the empty
    // datatype.
    if (builder->sum.size == 0 && type->element)
        builder->sum.element = type->element;
    if (count == 0 || (type->size == 0 && !type->lower_marked && !type->upper_marked))
        return;
    int64_t first = narrow(builder, displacement), step = count > 1 ? narrow(builder, stride) : 0;
    int64_t last = narrow(builder, first + (wide_int)(count - 1) * step);
    add_bounds(builder, type, smaller(first, last), larger(first, last));
    if (type->size == 0)
        return;
    add_data(builder, type, count, smaller(first, last), larger(first, last));
    if (builder->error)
        return;
    builder->sum.nonmonotonic |= count > 1 && step < type->true_extent;
    struct pattern part = pattern_repeat(type->pattern, count, step);
    part.displacement += first;
    add_part(builder, part);
}

void builder_add_runs(struct builder *builder, int64_t displacement, int64_t bytes, int64_t count,
                      int64_t stride)
{
    struct datatype run = {.size = bytes, .extent = bytes, .true_extent = bytes, .pattern.bytes = bytes};
    builder_add(builder, displacement, &run, count, stride);
}

void builder_resize(struct builder *builder, int64_t lower_bound, wide_int extent)
{
    builder->sum.lower_bound = lower_bound;
    builder->upper_bound = narrow(builder, lower_bound + extent);
    builder->sum.lower_marked = builder->sum.upper_marked = true;
}

static void datatype_destroy(struct object *object)
{
    struct datatype *type = (struct datatype *)object;
    dataloop_release(type->pattern.loop);
    contents_clear(&type->contents);
    attributes_discard(&type->attributes);
}

// Without an explicit upper bound, the extent grows to a multiple of the strictest alignment.
static int64_t padded_extent(struct builder *builder)
{
    const struct datatype *sum = &builder->sum;
    int64_t extent = narrow(builder, (wide_int)builder->upper_bound - sum->lower_bound);
    if (!sum->upper_marked && sum->alignment > 1 && extent > 0)
        extent = narrow(builder, (wide_int)extent + (-extent & (sum->alignment - 1)));
    narrow(builder, (wide_int)sum->lower_bound + extent);
    return extent;
}

status builder_finish(struct builder *builder, struct datatype **type)
{
    struct datatype *sum = &builder->sum;
    sum->extent = padded_extent(builder);
    if (builder->part_count > 0)
        sum->pattern = pattern_join(builder->parts, builder->part_count);
    free(builder->parts);
    if (sum->pattern.loop && sum->pattern.loop->depth > NESTING_MAX && !builder->error)
        builder->error = fail_nesting();
    if (builder->error) {
        dataloop_release(sum->pattern.loop);
        return builder->error;
    }
    *type = object_new_unset(OBJECT_DATATYPE, sizeof **type, datatype_destroy);
    sum->object = (*type)->object;
    sum->contiguous = sum->size == 0 || (!sum->pattern.loop && sum->size == sum->extent);
    sum->tiling = pattern_tile(sum->pattern, sum->extent);
    sum->layout = (struct layout)HOST_LAYOUT(*type);
    sum->device_layout = (struct layout)DEVICE_LAYOUT(*type);
    **type = *sum;
    return OK;
}
