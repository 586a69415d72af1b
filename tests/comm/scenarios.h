// For programs whose first argument names what they should do.
#pragma once

#define OWN_MAIN
#include "check.h"

struct scenario {
    const char *name;
    void (*run)(void);
};
#define SCENARIO(function)                                                                                   \
    {                                                                                                        \
#function, function                                                                                  \
    }

static char *program, *argument, **more_arguments;

static inline void start(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
}

// The list ends with an empty entry. MPI is finalized afterwards if the scenario left it open.
static inline int play(const struct scenario *scenario, char **argv)
{
    int finalized = 0;
    while (scenario->name && argv[1] && strcmp(scenario->name, argv[1]) != 0)
        scenario++;
    EXPECT(scenario->name && argv[1]);
    program = argv[0];
    running_test = argv[1];
    argument = argv[2];
    more_arguments = argument ? argv + 3 : argv + 2;
    scenario->run();
    MPI_Finalized(&finalized);
    return finalized ? 0 : MPI_Finalize();
}
