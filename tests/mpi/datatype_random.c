// ranks: 2
// Random nested datatypes, compared with a type map that is written out entry by entry.
#include "picking.h"

enum { TYPES = 1500, ENTRIES_MAX = 4000, BLOCKS_MAX = 12, DIMENSIONS_MAX = 3 };

struct model {
    MPI_Datatype type;
    int count, alignment, marked;
    long lower, upper;
    struct entry {
        long at;
        int bytes;
    } entries[ENTRIES_MAX];
    int overflowed;
};

static long extent_of(const struct model *model)
{
    return model->upper - model->lower;
}

static void add_copies(struct model *model, long at, const struct model *old, int copies)
{
    model->overflowed |= old->overflowed;
    for (int copy = 0; copy < copies && (old->count || old->marked); copy++, at += extent_of(old)) {
        int first = old->marked > model->marked || (!model->count && !model->marked);
        if (first || (old->marked == model->marked && at + old->lower < model->lower))
            model->lower = at + old->lower;
        if (first || (old->marked == model->marked && at + old->upper > model->upper))
            model->upper = at + old->upper;
        model->marked |= old->marked;
        if (old->count && old->alignment > model->alignment)
            model->alignment = old->alignment;
        model->overflowed |= model->count + old->count > ENTRIES_MAX;
        for (int i = 0; i < old->count && !model->overflowed; i++)
            model->entries[model->count++] = (struct entry){at + old->entries[i].at, old->entries[i].bytes};
    }
}

static void set_bounds(struct model *model, long lower, long extent)
{
    model->lower = lower;
    model->upper = lower + extent;
    model->marked = 1;
}

static void make_basic(struct model *model)
{
    const MPI_Datatype types[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_SHORT_INT, MPI_DOUBLE_INT};
    const int bytes[] = {1, 2, 4, 8, 2, 8}, index_at[] = {0, 0, 0, 0, 4, 8};
    int which = pick(0, 5);
    MPI_Type_dup(types[which], &model->type);
    model->entries[model->count++] = (struct entry){0, bytes[which]};
    model->upper = model->alignment = bytes[which];
    if (index_at[which]) {
        model->entries[model->count++] = (struct entry){index_at[which], 4};
        model->alignment = index_at[which];
        model->upper = 2L * index_at[which];
    }
}

static void make_vector(struct model *model, const struct model *old)
{
    int count = pick(0, 7) ? pick(1, BLOCKS_MAX) : pick(0, 100),
        length = pick(0, 9) ? pick(1, 5) : pick(0, 20);
    long stride = pick(-2, 8);
    if (pick(0, 1)) {
        MPI_Type_vector(count, length, (int)stride, old->type, &model->type);
        stride *= extent_of(old);
    } else {
        stride = length * extent_of(old) + stride;
        MPI_Type_create_hvector(count, length, stride, old->type, &model->type);
    }
    for (int i = 0; i < count; i++)
        add_copies(model, i * stride, old, length);
}

static void make_indexed(struct model *model, const struct model *old)
{
    int count = pick(0, BLOCKS_MAX), in_bytes = pick(0, 1), one_length = pick(0, 1), gap = pick(0, 2);
    int lengths[BLOCKS_MAX] = {pick(0, 4)}, places[BLOCKS_MAX] = {pick(-9, 9)};
    MPI_Aint addresses[BLOCKS_MAX] = {0};
    for (int i = 0; i < count; i++) {
        if (i > 0) {
            lengths[i] = one_length ? lengths[0] : pick(0, 4);
            places[i] = places[i - 1] + lengths[i - 1] + (pick(0, 5) ? gap : pick(-9, 9));
        }
        addresses[i] = places[i] * extent_of(old) + (in_bytes ? gap * i : 0);
        add_copies(model, addresses[i], old, lengths[i]);
    }
    if (in_bytes && one_length)
        MPI_Type_create_hindexed_block(count, lengths[0], addresses, old->type, &model->type);
    else if (in_bytes)
        MPI_Type_create_hindexed(count, lengths, addresses, old->type, &model->type);
    else if (one_length)
        MPI_Type_create_indexed_block(count, lengths[0], places, old->type, &model->type);
    else
        MPI_Type_indexed(count, lengths, places, old->type, &model->type);
}

static void make_struct(struct model *model, const struct model *one, const struct model *other)
{
    int count = pick(0, 5), lengths[5] = {0};
    MPI_Aint addresses[5] = {0}, next = pick(-9, 9);
    MPI_Datatype types[5] = {0};
    for (int i = 0; i < count; i++) {
        const struct model *member = pick(0, 1) ? one : other;
        types[i] = member->type;
        lengths[i] = pick(0, 3);
        addresses[i] = next;
        next += lengths[i] * extent_of(member) + (pick(0, 1) ? 0 : pick(0, 9));
        add_copies(model, addresses[i], member, lengths[i]);
    }
    MPI_Type_create_struct(count, lengths, addresses, types, &model->type);
}

// Subarrays and distributed arrays: each index of each dimension is either in or out.
static void make_array(struct model *model, const struct model *old)
{
    int dimensions = pick(1, DIMENSIONS_MAX), c_order = pick(0, 1), distributed = pick(0, 1), total = 1;
    int sizes[DIMENSIONS_MAX], lengths[DIMENSIONS_MAX], starts[DIMENSIONS_MAX], in[DIMENSIONS_MAX][8];
    int kinds[DIMENSIONS_MAX], arguments[DIMENSIONS_MAX], grid[DIMENSIONS_MAX], ranks = 1, owner = 0;
    for (int d = 0; d < dimensions; d++) {
        total *= sizes[d] = pick(1, 8);
        starts[d] = pick(0, sizes[d] - 1);
        lengths[d] = pick(1, sizes[d] - starts[d]);
        int kind = pick(0, 2), by_default = pick(0, 1);
        kinds[d] = (int[]){MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}[kind];
        ranks *= grid[d] = kind ? pick(1, 3) : 1;
        int block = (kind == 2 ? 1 : (sizes[d] + grid[d] - 1) / grid[d]) + (by_default ? 0 : pick(0, 2));
        int coordinate = pick(0, grid[d] - 1);
        arguments[d] = by_default ? MPI_DISTRIBUTE_DFLT_DARG : block;
        owner = owner * grid[d] + coordinate;
        for (int i = 0; i < sizes[d]; i++)
            in[d][i] = distributed ? i / block % grid[d] == coordinate
                                   : i >= starts[d] && i < starts[d] + lengths[d];
    }
    for (int cell = 0; cell < total; cell++) {
        int wanted = 1;
        for (int step = 0, rest = cell; step < dimensions; step++) {
            int d = c_order ? dimensions - 1 - step : step;
            wanted &= in[d][rest % sizes[d]];
            rest /= sizes[d];
        }
        add_copies(model, cell * extent_of(old), old, wanted);
    }
    set_bounds(model, 0, total * extent_of(old));
    int order = c_order ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    if (distributed)
        MPI_Type_create_darray(ranks, owner, dimensions, sizes, kinds, arguments, grid, order, old->type,
                               &model->type);
    else
        MPI_Type_create_subarray(dimensions, sizes, lengths, starts, order, old->type, &model->type);
}

static void discard(struct model *model)
{
    MPI_Type_free(&model->type);
    free(model);
}

static struct model *make_model(int depth)
{
    struct model *model = calloc(1, sizeof *model);
    if (depth == 0) {
        make_basic(model);
        return model;
    }
    struct model *old = make_model(depth - 1), *other = make_model(pick(0, depth - 1));
    int copies = pick(1, 4);
    switch (pick(0, 8)) {
    case 0:
        MPI_Type_contiguous(copies, old->type, &model->type);
        add_copies(model, 0, old, copies);
        break;
    case 1:
        add_copies(model, 0, old, 1);
        set_bounds(model, old->lower - copies + 2, extent_of(old) + pick(-9, 9));
        MPI_Type_create_resized(old->type, model->lower, extent_of(model), &model->type);
        break;
    case 2: make_array(model, old); break;
    case 3 ... 4: make_vector(model, old); break;
    case 5 ... 6: make_indexed(model, old); break;
    default: make_struct(model, old, other);
    }
    while (!model->marked && model->count && extent_of(model) % model->alignment)
        model->upper++;
    discard(old);
    discard(other);
    return model;
}

// Gives the size.
static int measure(const struct model *model, long *lowest, long *highest)
{
    int bytes = 0;
    *lowest = *highest = model->count ? model->entries[0].at : 0;
    for (const struct entry *entry = model->entries; entry < model->entries + model->count; entry++) {
        *lowest = entry->at < *lowest ? entry->at : *lowest;
        *highest = entry->at + entry->bytes > *highest ? entry->at + entry->bytes : *highest;
        bytes += entry->bytes;
    }
    return bytes;
}

static void check_bounds(const struct model *model)
{
    long lowest = 0, highest = 0;
    int bytes = -1;
    MPI_Aint lower = 0, extent = 0;
    MPI_Type_size(model->type, &bytes);
    EXPECT_EQUAL(bytes, measure(model, &lowest, &highest));
    MPI_Type_get_extent(model->type, &lower, &extent);
    EXPECT_EQUAL(lower, model->lower);
    EXPECT_EQUAL(extent, extent_of(model));
    MPI_Type_get_true_extent(model->type, &lower, &extent);
    EXPECT_EQUAL(lower, lowest);
    EXPECT_EQUAL(extent, highest - lowest);
}

static void check_element_counts(const struct model *all, MPI_Datatype type)
{
    int elements = pick(0, all->count), bytes = 0, got = -1;
    for (int i = 0; i < elements; i++)
        bytes += all->entries[i].bytes;
    MPI_Status status;
    MPI_Status_set_elements(&status, type, elements);
    MPI_Get_count(&status, MPI_BYTE, &got);
    EXPECT_EQUAL(got, bytes);
    MPI_Get_elements(&status, type, &got);
    EXPECT_EQUAL(got, elements);
}

// `all` is the map of `count` elements of `type`. Overlapping entries get equal bytes, whoever writes last.
static void check_data(const struct model *all, int count, MPI_Datatype type)
{
    long lowest = 0, highest = 0;
    int bytes = measure(all, &lowest, &highest), position = 0;
    size_t span = (size_t)(highest - lowest);
    char *memory = calloc(3 * span + 3 * (size_t)bytes + 1, 1), *holes = memory + span, *got = holes + span;
    char *flat = got + span, *swapped = flat + bytes, *packed = swapped + bytes;
    for (const struct entry *entry = all->entries; entry < all->entries + all->count; entry++) {
        for (int i = 0; i < entry->bytes; i++) {
            long at = entry->at + i - lowest;
            swapped[position + entry->bytes - 1 - i] = flat[position + i] = memory[at] = holes[at] =
                (char)(at % 251 + 1);
        }
        position += entry->bytes;
    }
    for (int external = 0; external < 2; external++) {
        MPI_Aint wide_position = position = 0;
        memset(got, 0, span);
        if (external) {
            MPI_Pack_external("external32", memory - lowest, count, type, packed, bytes, &wide_position);
            MPI_Unpack_external("external32", swapped, bytes, &(MPI_Aint){0}, got - lowest, count, type);
        } else {
            MPI_Pack(memory - lowest, count, type, packed, bytes, &position, MPI_COMM_WORLD);
            MPI_Unpack(flat, bytes, &(int){0}, got - lowest, count, type, MPI_COMM_WORLD);
        }
        EXPECT_EQUAL(position + wide_position, bytes);
        EXPECT(memcmp(packed, external ? swapped : flat, (size_t)bytes) == 0);
        EXPECT(memcmp(got, holes, span) == 0);
    }
    memset(got, 0, span);
    MPI_Sendrecv(memory - lowest, count, type, NEXT, 0, got - lowest, count, type, PREVIOUS, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT(memcmp(got, holes, span) == 0);
    free(memory);
}

TEST(random_types_agree_with_their_type_maps)
{
    int checked = 0;
    for (int number = 0; number < TYPES; number++) {
        seed = (uint64_t)number * 0x9e3779b97f4a7c15U;
        struct model *model = make_model(pick(1, 4)), *all = calloc(1, sizeof *all);
        int count = pick(0, 3) ? pick(1, 3) : pick(0, ENTRIES_MAX / (model->count + 1));
        add_copies(all, 0, model, count);
        long lowest = 0, highest = 0;
        measure(all, &lowest, &highest);
        if (!all->overflowed && highest - lowest < 1 << 18) {
            MPI_Type_commit(&model->type);
            check_bounds(model);
            check_element_counts(all, model->type);
            check_data(all, count, model->type);
            checked++;
        }
        free(all);
        discard(model);
    }
    EXPECT(checked > TYPES / 2);
}
