// The types in the generated api/calls.h, and the calls that it lacks because they return no status.
#pragma once

#include "base/arrays.h"
#include "base/callback.h"

struct comm;
struct errhandler;
struct file;
struct group;
struct info;
struct message;
struct op;
struct request;
struct session;
struct window;

// Where a spawn reports on each process. Only the api function knows how many there are.
struct spawn_codes {
    int *at;     // NULL for MPI_ERRCODES_IGNORE
    int failure; // MPI_ERR_SPAWN in the caller's ABI; success is 0 in all
};

// MPI_T's handles are pointers in every ABI. The null handle is NULL.
#define ALL_PVAR_HANDLES ((void *)1)

// As those of base/callback.h. `function` may be NULL.
struct event_callback {
    user_function function;
    void (*invoke)(user_function function, void *instance, void *registration, int safety,
                   intptr_t user_data);
};

struct event_free_callback {
    user_function function;
    void (*invoke)(user_function function, void *registration, int safety, intptr_t user_data);
};

struct event_dropped_callback {
    user_function function;
    void (*invoke)(user_function function, int64_t count, void *registration, int source_index, int safety,
                   intptr_t user_data);
};

double api_wtime(void);
double api_wtick(void);
