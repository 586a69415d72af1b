#include "base/sparse_array.h"

#include "base/memory.h"
#include "base/status.h"

#include <sys/mman.h>

// From this size on, use mmap: calloc would clear, and so touch, memory that it reuses.
enum { MAPPED_BYTES_MIN = 16 << 10 };

void *sparse_array_new(size_t count, size_t bytes_each)
{
    size_t bytes = count * bytes_each;
    if (bytes < MAPPED_BYTES_MIN)
        return allocate_apart(bytes ? bytes : 1);
    void *array =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (array == MAP_FAILED)
        die("out of memory: cannot map %zu bytes", bytes);
    madvise(array, bytes, MADV_NOHUGEPAGE);
    return array;
}

void sparse_array_free(void *array, size_t count, size_t bytes_each)
{
    if (array && count * bytes_each >= MAPPED_BYTES_MIN)
        munmap(array, count * bytes_each);
    else
        free(array);
}
