// A row of the benchmark is a function that every rank calls, to do its operation `times` times over.
// To add one, put a ROW line in any C file of this folder.
#pragma once

#include <mpi.h>

enum { KB = 1024, MB = 1024 * KB, BUFFER_BYTES = 16 * MB };

extern int rank, size;
extern char *outgoing, *incoming; // BUFFER_BYTES each

struct row {
    const char *name;
    void (*run)(int amount, int times);
    int amount;     // bytes, unless the function says otherwise
    int operations; // in each of the `times`: 2 for a round trip that is reported as one way
};

void row_add(struct row row);

#define ROW(name, run, amount, operations) ROW_ON_LINE(__LINE__, name, run, amount, operations)
#define ROW_ON_LINE(line, ...) ROW_NUMBERED(line, __VA_ARGS__)
#define ROW_NUMBERED(line, ...)                                                                              \
    __attribute__((constructor)) static void add_row_##line(void)                                            \
    {                                                                                                        \
        row_add((struct row){__VA_ARGS__});                                                                  \
    }

// The ranks of the first half pair with those of the second, so that pairs cross hosts. An odd one sits out.
static inline int partner(void)
{
    return rank >= size / 2 * 2 ? MPI_PROC_NULL : (rank + size / 2) % (size / 2 * 2);
}

static inline int leads(void)
{
    return rank < size / 2;
}
