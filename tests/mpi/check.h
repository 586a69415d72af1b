// The harness of the tests that are MPI programs. Each file holds TEST functions, which every rank runs in
// the order written; arguments pick some by name. The first line of a file, such as "// ranks: 1 2 5",
// tells the runner how to start it. It runs each file under every ABI and over every transport.
//
// Define THREAD_LEVEL before including this to ask for one, or OWN_MAIN to use only the EXPECT macros.
#pragma once

#include <mpi.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank = -1, size = -1;
static const char *running_test = "main";

#define WORLD MPI_COMM_WORLD
#define NEXT ((rank + 1) % size)
#define PREVIOUS ((rank + size - 1) % size)

__attribute__((noreturn, format(printf, 2, 3))) static inline void fail_test(int line, const char *format,
                                                                             ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s, line %d, rank %d of %d: %s\n", running_test, line, rank, size, message);
    exit(1);
}

static inline void expect_equal(int line, const char *what, long long got, long long wanted)
{
    if (got != wanted)
        fail_test(line, "%s is %lld, and should be %lld", what, got, wanted);
}

static inline int class_of(int code)
{
    int class = -1;
    MPI_Error_class(code, &class);
    return class;
}

#define EXPECT(condition) ((condition) ? (void)0 : fail_test(__LINE__, "%s does not hold", #condition))
#define EXPECT_EQUAL(got, wanted) expect_equal(__LINE__, #got, (long long)(got), (long long)(wanted))
#define EXPECT_ERROR(call, class) expect_equal(__LINE__, "the class of " #call, class_of(call), class)

static inline void expect_message(int code, int class, const char *words)
{
    char message[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, message, &(int){0});
    if (class_of(code) != class || !strstr(message, words))
        fail_test(__LINE__, "\"%s\" should be of class %d and say \"%s\"", message, class, words);
}

static inline void return_errors(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

// The same seed gives the same numbers on every rank and machine.
static inline uint64_t random_below(uint64_t *seed, uint64_t limit)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed >> 33) % limit;
}

#ifndef OWN_MAIN
#ifndef THREAD_LEVEL
#define THREAD_LEVEL MPI_THREAD_SINGLE
#endif

static struct {
    const char *name;
    void (*run)(void);
} tests[256];
static int test_count;

#define TEST(test)                                                                                           \
    static void test(void);                                                                                  \
    __attribute__((constructor(1000 + __LINE__))) static void add_##test(void)                               \
    {                                                                                                        \
        tests[test_count].name = #test;                                                                      \
        tests[test_count++].run = test;                                                                      \
    }                                                                                                        \
    static void test(void)

// Each test starts with the fatal error handler on both predefined communicators.
int main(int argc, char **argv)
{
    int provided = -1, ran = 0;
    MPI_Init_thread(&argc, &argv, THREAD_LEVEL, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    EXPECT(provided >= THREAD_LEVEL);
    for (int i = 0; i < test_count; i++) {
        int chosen = argc == 1;
        for (int argument = 1; argument < argc; argument++)
            chosen |= strcmp(argv[argument], tests[i].name) == 0;
        if (!chosen)
            continue;
        running_test = tests[i].name;
        tests[i].run();
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
        MPI_Barrier(MPI_COMM_WORLD);
        ran++;
    }
    EXPECT(ran > 0);
    MPI_Finalize();
    if (rank == 0)
        printf("ok: %d tests\n", ran);
    return 0;
}
#endif
