// move_bytes does what memmove does at every distance, those that it treats specially included.
#include "base/long_copy.h"

#include <assert.h>

enum { PAGE = 4096, BYTES = 12 * PAGE, MIDDLE = BYTES / 3 };

static void expect_as_memmove(int distance, size_t bytes)
{
    static char moved[BYTES], wanted[BYTES];
    for (int i = 0; i < BYTES; i++)
        moved[i] = wanted[i] = (char)(i % 251);
    move_bytes(moved + MIDDLE + distance, moved + MIDDLE, bytes);
    memmove(wanted + MIDDLE + distance, wanted + MIDDLE, bytes);
    assert(memcmp(moved, wanted, BYTES) == 0);
}

int main(void)
{
    const size_t lengths[] = {0, 1, 2047, 2048, PAGE, PAGE + 17, 3 * PAGE + 129};
    const int offsets[] = {-1, 0, 1, 16, 31, 32};
    for (size_t length = 0; length < LENGTH(lengths); length++)
        for (int pages = -3; pages <= 4; pages++)
            for (size_t offset = 0; offset < LENGTH(offsets); offset++)
                expect_as_memmove(pages * PAGE + offsets[offset], lengths[length]);
    return 0;
}
