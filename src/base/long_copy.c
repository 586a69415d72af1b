#include "base/long_copy.h"

#ifdef __x86_64__

typedef char half_line __attribute__((vector_size(CACHE_LINE / 2), aligned(1), may_alias));

// AMD cores from before AVX-512 prefetch only a short way ahead within a page, so reading two halves at once
// is a quarter faster.
__attribute__((target("avx2"))) static size_t copy_two_halves(char *to, const char *from, size_t bytes)
{
    size_t half = bytes / 2 / CACHE_LINE * CACHE_LINE;
    for (size_t at = 0; at < half; at += CACHE_LINE) {
        const half_line *first = (const void *)(from + at), *second = (const void *)(from + half + at);
        half_line a = first[0], b = first[1], c = second[0], d = second[1];
        half_line *to_first = (void *)(to + at), *to_second = (void *)(to + half + at);
        to_first[0] = a;
        to_first[1] = b;
        to_second[0] = c;
        to_second[1] = d;
    }
    return 2 * half;
}

static bool is_recent_amd(void)
{
    return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2");
}

bool minds_awkward_distances(void)
{
    return is_recent_amd();
}

void long_copy(char *to, const char *from, size_t bytes)
{
    enum { BYTES_MAX = 4 << 20 }; // the C library knows best what to do beyond the caches
    bool by_halves =
        bytes <= BYTES_MAX && is_recent_amd() &&
        (!__builtin_cpu_supports("avx512f") || is_awkward_distance((uintptr_t)to, (uintptr_t)from));
    size_t done = by_halves ? copy_two_halves(to, from, bytes) : 0;
    memcpy(to + done, from + done, bytes - done);
}

#else

bool minds_awkward_distances(void)
{
    return false;
}

void long_copy(char *to, const char *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

#endif

void move_awkwardly(char *to, const char *from, size_t bytes)
{
    if (bytes < 2048 || (uintptr_t)to - (uintptr_t)from < bytes || (uintptr_t)from - (uintptr_t)to < bytes)
        memmove(to, from, bytes);
    else
        long_copy(to, from, bytes);
}
