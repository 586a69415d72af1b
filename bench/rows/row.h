// A row of the benchmark is a function that every rank calls, to do its operation `times` times over.
// To add one, put a ROW line in any C file of this folder.
#pragma once

#include <mpi.h>

enum { KB = 1024, MB = 1024 * KB, BUFFER_BYTES = 16 * MB };

extern int rank, size;
extern double *outgoing, *incoming; // BUFFER_BYTES each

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

// The rank count is even. The first half pairs with the second, so that pairs cross hosts.
static inline int partner(void)
{
    return (rank + size / 2) % size;
}

static inline int leads(void)
{
    return rank < size / 2;
}

static inline int next_rank(void)
{
    return (rank + 1) % size;
}

static inline int previous_rank(void)
{
    return (rank + size - 1) % size;
}

// Ends the job unless the result is right.
void require(int is_right);

// As in a real program, a row writes every cache line that it sends and reads every one that it receives.
// Lines that stayed in both caches would make a copy look several times faster than it is.
void write_blocks(double *data, int blocks, int bytes_each, double value);
void check_blocks(const double *data, int blocks, int bytes_each, double value);

static inline void write_data(double *data, int bytes, double value)
{
    write_blocks(data, 1, bytes, value);
}

static inline void check_data(const double *data, int bytes, double value)
{
    check_blocks(data, 1, bytes, value);
}
