#include "datatype/builder.h"

#include "base/memory.h"
#include "comm/attribute.h"
#include "datatype/contents.h"

// Arithmetic that notes an overflow, and goes on with a meaningless result.
static int64_t sum(struct builder *builder, int64_t a, int64_t b)
{
    if (unlikely(__builtin_add_overflow(a, b, &a)))
        builder->overflows = true;
    return a;
}

static int64_t product(struct builder *builder, int64_t a, int64_t b)
{
    if (unlikely(__builtin_mul_overflow(a, b, &a)))
        builder->overflows = true;
    return a;
}

static int64_t narrow(struct builder *builder, wide_int value)
{
    if (unlikely(value != (int64_t)value || (int64_t)value == INT64_MIN))
        builder->overflows = true;
    return (int64_t)value;
}

// `count` copies of one type, with the lowest and highest of their displacements.
struct copies {
    int64_t count, lowest, highest;
};

static ALWAYS_INLINE struct copies evenly_spaced(struct builder *builder, int64_t first, int64_t count,
                                                 int64_t step)
{
    int64_t last = sum(builder, first, product(builder, count - 1, step));
    return (struct copies){count, smaller(first, last), larger(first, last)};
}

static ALWAYS_INLINE void add_bounds(struct builder *builder, const struct datatype *type,
                                     const struct copies *copies)
{
    int64_t lower = sum(builder, copies->lowest, type->lower_bound);
    int64_t upper = sum(builder, copies->highest, type->lower_bound + type->extent);
    if (!builder->bounded || type->lower_marked > builder->lower_marked ||
        (type->lower_marked == builder->lower_marked && lower < builder->lower_bound))
        builder->lower_bound = lower;
    if (!builder->bounded || type->upper_marked > builder->upper_marked ||
        (type->upper_marked == builder->upper_marked && upper > builder->upper_bound))
        builder->upper_bound = upper;
    builder->lower_marked |= type->lower_marked;
    builder->upper_marked |= type->upper_marked;
    builder->bounded = true;
}

// True if the bounds of the data so far fit in 64 bits, which patterns rely on.
static bool data_fits(struct builder *builder)
{
    narrow(builder, (wide_int)builder->true_upper_bound - builder->true_lower_bound);
    return !builder->overflows;
}

static ALWAYS_INLINE void add_data(struct builder *builder, const struct datatype *type,
                                   const struct copies *copies)
{
    bool first = builder->size == 0;
    int64_t lower = sum(builder, copies->lowest, type->true_lower_bound);
    int64_t upper = sum(builder, copies->highest, type->true_lower_bound + type->true_extent);
    builder->nonmonotonic |= type->nonmonotonic || (!first && lower < builder->true_upper_bound);
    builder->true_lower_bound = first ? lower : smaller(lower, builder->true_lower_bound);
    builder->true_upper_bound = first ? upper : larger(upper, builder->true_upper_bound);
    builder->element = first || builder->element == type->element ? type->element : NULL;
    builder->basic = first || builder->basic == type->basic ? type->basic : NULL;
    builder->size = sum(builder, builder->size, product(builder, copies->count, type->size));
    builder->external_size =
        sum(builder, builder->external_size, product(builder, copies->count, type->external_size));
    builder->basic_count =
        sum(builder, builder->basic_count, product(builder, copies->count, type->basic_count));
    builder->alignment = (int)larger(builder->alignment, type->alignment);
}

// Accounts for the copies, and returns true if the caller should add their patterns.
static ALWAYS_INLINE bool add_copies(struct builder *builder, const struct datatype *type,
                                     const struct copies *copies)
{
    // A block of length 0 still sets the element type, so that predefined operations accept the empty
    // datatype.
    if (builder->size == 0 && type->element)
        builder->element = type->element;
    if (copies->count == 0 || (type->size == 0 && !type->lower_marked && !type->upper_marked))
        return false;
    add_bounds(builder, type, copies);
    if (type->size == 0)
        return false;
    add_data(builder, type, copies);
    return data_fits(builder);
}

// Leaves the builder with no blocks.
static ALWAYS_INLINE struct pattern take_pattern(struct builder *builder)
{
    struct pattern whole =
        builder->list ? pattern_of_blocks(builder->list, builder->first.displacement) : builder->first;
    builder->first = (struct pattern){0};
    builder->list = NULL;
    return whole;
}

static ALWAYS_INLINE void add_to_list(struct builder *builder, struct pattern block)
{
    bool is_second = !builder->list;
    builder->list = blocks_make_room(builder->list, 1 + is_second);
    if (is_second)
        blocks_add(builder->list, (struct pattern){builder->first.loop, 0, builder->first.bytes});
    block.displacement -= builder->first.displacement;
    blocks_add(builder->list, block);
}

static ALWAYS_INLINE void add_part(struct builder *builder, struct pattern pattern, int64_t first,
                                   int64_t count, int64_t step)
{
    pattern.displacement += first;
    pattern = pattern_repeat(pattern, count, step);
    if (builder->first.bytes == 0 && !builder->list)
        builder->first = pattern;
    else
        add_to_list(builder, pattern);
}

void builder_add(struct builder *builder, wide_int displacement, const struct datatype *type, int64_t count,
                 wide_int stride)
{
    bool matters = count > 0 && (type->size > 0 || type->lower_marked || type->upper_marked);
    int64_t first = matters ? narrow(builder, displacement) : 0;
    int64_t step = matters && count > 1 ? narrow(builder, stride) : 0;
    struct copies copies = evenly_spaced(builder, first, count, step);
    if (!add_copies(builder, type, &copies))
        return;
    builder->nonmonotonic |= count > 1 && step < type->true_extent;
    add_part(builder, type->pattern, first, count, step);
}

// The blocks of a mesh come by the million, and nearly always have a type with no gaps. Those are accounted
// for together.
void builder_add_blocks(struct builder *builder, const struct indexed_blocks *blocks,
                        const struct datatype *type)
{
    const int64_t count = blocks->count, unit = blocks->unit, size = type->size, *length = blocks->lengths;
    if (!type->contiguous || size == 0 || count == 0) {
        builder_add(builder, 0, type, 0, 0);
        for (int64_t i = 0; i < count; i++, length += blocks->length_step)
            builder_add(builder, (wide_int)blocks->displacements[i] * unit, type, *length, type->extent);
        return;
    }
    struct dataloop *list = blocks_make_room(NULL, count);
    int64_t *displacements = list->displacements, *starts = list->starts;
    int64_t origin = 0, lowest = INT64_MAX, end = INT64_MIN, total = 0, listed = 0;
    bool nonmonotonic = false;
    for (int64_t i = 0, step = blocks->length_step; i < count; i++, length += step) {
        int64_t start, bytes, stop;
        if (unlikely(*length == 0))
            continue;
        if (unlikely(__builtin_mul_overflow(blocks->displacements[i], unit, &start) ||
                     __builtin_mul_overflow(*length, size, &bytes) ||
                     __builtin_add_overflow(start, bytes, &stop) ||
                     __builtin_add_overflow(total, bytes, &total))) {
            builder->overflows = true;
            break;
        }
        if (unlikely(start < end || listed == 0)) {
            nonmonotonic = listed > 0;
            origin = listed > 0 ? origin : start;
            lowest = smaller(lowest, start);
        }
        end = larger(end, stop);
        displacements[listed] = (int64_t)((uint64_t)start - (uint64_t)origin);
        starts[++listed] = total;
    }
    list->count = listed;
    builder->nonmonotonic = nonmonotonic;
    if (!builder->overflows &&
        add_copies(builder, type, &(struct copies){total / size, lowest, total ? end - size : 0})) {
        builder->first.displacement = origin + type->true_lower_bound;
        builder->list = list;
    } else {
        dataloop_release(list);
    }
}

void builder_repeat(struct builder *builder, wide_int displacement, int64_t count, wide_int stride)
{
    if (!builder->bounded || builder->overflows)
        return;
    struct pattern pattern = take_pattern(builder);
    if (count == 0) {
        *builder = (struct builder){.element = builder->element};
        dataloop_release(pattern.loop);
        return;
    }
    int64_t first = narrow(builder, displacement), step = count > 1 ? narrow(builder, stride) : 0;
    struct copies copies = evenly_spaced(builder, first, count, step);
    builder->lower_bound = sum(builder, builder->lower_bound, copies.lowest);
    builder->upper_bound = sum(builder, builder->upper_bound, copies.highest);
    if (builder->size == 0)
        return;
    builder->nonmonotonic |= count > 1 && step < builder->true_upper_bound - builder->true_lower_bound;
    builder->true_lower_bound = sum(builder, builder->true_lower_bound, copies.lowest);
    builder->true_upper_bound = sum(builder, builder->true_upper_bound, copies.highest);
    builder->size = product(builder, builder->size, count);
    builder->external_size = product(builder, builder->external_size, count);
    builder->basic_count = product(builder, builder->basic_count, count);
    if (data_fits(builder))
        add_part(builder, pattern, first, count, step);
    dataloop_release(pattern.loop);
}

void builder_add_runs(struct builder *builder, int64_t displacement, int64_t bytes, int64_t count,
                      int64_t stride)
{
    struct datatype run = {.size = bytes, .extent = bytes, .true_extent = bytes, .pattern.bytes = bytes};
    builder_add(builder, displacement, &run, count, stride);
}

void builder_resize(struct builder *builder, int64_t lower_bound, wide_int extent)
{
    builder->lower_bound = lower_bound;
    builder->upper_bound = narrow(builder, lower_bound + extent);
    builder->bounded = builder->lower_marked = builder->upper_marked = true;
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
    int64_t extent = narrow(builder, (wide_int)builder->upper_bound - builder->lower_bound);
    if (!builder->upper_marked && builder->alignment > 1 && extent > 0)
        extent = sum(builder, extent, -extent & (builder->alignment - 1));
    sum(builder, narrow(builder, builder->lower_bound), extent);
    return extent;
}

// Member by member, because zeroing the whole would take as long as the rest of a constructor.
static struct datatype *make_type(const struct builder *builder, struct pattern pattern, int64_t extent)
{
    struct datatype *type = object_new_unset(OBJECT_DATATYPE, sizeof *type, datatype_destroy);
    type->size = builder->size;
    type->lower_bound = builder->lower_bound;
    type->extent = extent;
    type->true_lower_bound = builder->true_lower_bound;
    type->true_extent = builder->true_upper_bound - builder->true_lower_bound;
    type->contiguous = type->size == 0 || (!pattern.loop && type->size == extent);
    type->committed = false;
    type->layout = (struct layout)HOST_LAYOUT(type);
    type->element = builder->element;
    type->attributes = NULL;
    type->name[0] = 0;
    type->pattern = pattern;
    dataloop_tile(&type->tiling, pattern.loop, pattern.bytes, extent);
    type->contents = (struct contents){0};
    type->device_layout = (struct layout)DEVICE_LAYOUT(type);
    type->basic = builder->basic;
    type->basic_count = builder->basic_count;
    type->external_size = builder->external_size;
    type->arithmetic = ARITHMETIC_NONE;
    type->alignment = builder->alignment;
    type->depth = 0;
    type->nonmonotonic = builder->nonmonotonic;
    type->lower_marked = builder->lower_marked;
    type->upper_marked = builder->upper_marked;
    return type;
}

status builder_finish(struct builder *builder, struct datatype **type)
{
    int64_t extent = padded_extent(builder);
    struct pattern pattern = take_pattern(builder);
    status error = builder->error;
    if (!error && builder->overflows)
        error = fail(MPI_ERR_VALUE_TOO_LARGE, "the datatype's size or bounds overflow 64 bits");
    if (!error && pattern.loop && pattern.loop->depth > NESTING_MAX)
        error = fail_nesting();
    if (error)
        dataloop_release(pattern.loop);
    else
        *type = make_type(builder, pattern, extent);
    return error;
}
