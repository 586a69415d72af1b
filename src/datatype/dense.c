#include "datatype/dense.h"

#ifdef __x86_64__

#include <immintrin.h>

enum { VECTOR_BYTES = 64, BLOCKS_MIN = 64 };

// A mask with a bit for each of the first `bytes`, from 1 to 64.
static uint64_t first_bytes(int64_t bytes)
{
    return UINT64_MAX >> (VECTOR_BYTES - bytes);
}

// A mask of one block's bytes within its stride. 0 if its fields are out of order or reach past the stride,
// or if plain moves would be as fast.
static uint64_t mask_of_block(const struct dataloop *loop)
{
    const struct dataloop *record = loop->child;
    if (!record)
        return loop->block_bytes <= loop->stride && loop->stride <= VECTOR_BYTES / 3
                   ? first_bytes(loop->block_bytes)
                   : 0;
    uint64_t mask = 0;
    for (int64_t field = 0, end = 0; field < record->count; field++) {
        int64_t start = dataloop_displacement(record, field);
        int64_t bytes = dataloop_start(record, field + 1) - dataloop_start(record, field);
        if (start < end || bytes > loop->stride - start)
            return 0;
        mask |= first_bytes(bytes) << start;
        end = start + bytes;
    }
    return mask;
}

#define TARGET __attribute__((target("avx512f,avx512bw,avx512vbmi,avx512vbmi2")))

static ALWAYS_INLINE TARGET void move_masked(uintptr_t to, uint64_t to_mask, uintptr_t from,
                                             uint64_t from_mask, __m512i order)
{
    __m512i vector = _mm512_maskz_loadu_epi8(from_mask, (const void *)from);
    _mm512_mask_storeu_epi8((void *)to, to_mask, _mm512_permutexvar_epi8(order, vector));
}

// The blocks, in memory or packed, as a run of vectors. The masks pick their bytes in each, and in the last.
struct masked_run {
    uintptr_t address, step;
    uint64_t mask, last_mask;
};

static struct masked_run run_of(uintptr_t address, uint64_t mask, int64_t stride, int64_t at_once,
                                int64_t last)
{
    return (struct masked_run){address, (uintptr_t)(at_once * stride), mask & first_bytes(at_once * stride),
                               mask & first_bytes(last * stride)};
}

// Compressing or expanding each vector would take three times as long as permuting it.
static TARGET void copy_masked(enum direction direction, struct masked_run packed, struct masked_run spread,
                               int64_t vectors)
{
    const int64_t eights = 0x0808080808080808, low = 0x0706050403020100;
    __m512i order = _mm512_set_epi64(low + 7 * eights, low + 6 * eights, low + 5 * eights, low + 4 * eights,
                                     low + 3 * eights, low + 2 * eights, low + eights, low);
    order = direction == PACK ? _mm512_maskz_compress_epi8(spread.mask, order)
                              : _mm512_maskz_expand_epi8(spread.mask, order);
    struct masked_run from = direction == PACK ? spread : packed, to = direction == PACK ? packed : spread;
    for (; vectors > 1; vectors--, from.address += from.step, to.address += to.step)
        move_masked(to.address, to.mask, from.address, from.mask, order);
    move_masked(to.address, to.last_mask, from.address, from.last_mask, order);
}

bool copy_dense(enum direction direction, char *packed, const struct dataloop *loop, uintptr_t first,
                int64_t count)
{
    if (loop->stride <= 0 || loop->stride > VECTOR_BYTES || count < BLOCKS_MIN ||
        !__builtin_cpu_supports("avx512vbmi2"))
        return false;
    uint64_t mask = mask_of_block(loop);
    if (!mask)
        return false;
    for (int64_t covered = loop->stride; covered < VECTOR_BYTES; covered *= 2)
        mask |= mask << covered;
    int64_t at_once = VECTOR_BYTES / loop->stride, vectors = (count - 1) / at_once + 1;
    int64_t last = count - (vectors - 1) * at_once;
    copy_masked(direction, run_of((uintptr_t)packed, UINT64_MAX, loop->block_bytes, at_once, last),
                run_of(first, mask, loop->stride, at_once, last), vectors);
    return true;
}

#else

bool copy_dense(UNUSED enum direction direction, UNUSED char *packed, UNUSED const struct dataloop *loop,
                UNUSED uintptr_t first, UNUSED int64_t count)
{
    return false;
}

#endif
