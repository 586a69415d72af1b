// A function of the program's, stored with the code that can call it.
//
// The binding that received the function sets `invoke`, which knows its ABI and language: it turns objects
// into handles, gives up the engine's lock while the program's code runs, and turns the returned code into
// a status. Predefined callbacks (MPI_COMM_DUP_FN and the like) arrive with an `invoke` that does their job.
#pragma once

#include "base/object.h"
#include "base/status.h"

struct datatype;
struct keyval;
struct message_status;

typedef void (*user_function)(void);

// C and Fortran read each other's attributes by rules that depend on who stored them.
struct attribute_value {
    enum { ATTRIBUTE_POINTER, ATTRIBUTE_INT, ATTRIBUTE_ADDRESS } form;
    union {
        void *pointer;
        int integer; // also the predefined attributes that C reads as `int *`
        intptr_t address;
    };
};

struct copy_callback {
    user_function function;
    status (*invoke)(user_function function, struct object *owner, struct keyval *keyval,
                     intptr_t extra_state, const struct attribute_value *value, struct attribute_value *copy,
                     bool *keep);
};

struct delete_callback {
    user_function function;
    status (*invoke)(user_function function, struct object *owner, struct keyval *keyval,
                     intptr_t extra_state, const struct attribute_value *value);
};

struct reduce_callback {
    user_function function;
    void (*invoke)(user_function function, const void *in, void *inout, int64_t count, struct datatype *type);
};

struct error_callback {
    user_function function;
    void (*invoke)(user_function function, struct object *owner, int code); // a NULL owner is MPI_FILE_NULL
};

struct query_callback {
    user_function function;
    status (*invoke)(user_function function, intptr_t extra_state, struct message_status *message_status);
};

struct free_callback {
    user_function function;
    status (*invoke)(user_function function, intptr_t extra_state);
};

struct cancel_callback {
    user_function function;
    status (*invoke)(user_function function, intptr_t extra_state, bool complete);
};

struct conversion_callback {
    user_function function; // NULL for MPI_CONVERSION_FN_NULL
    status (*invoke)(user_function function, void *user_buffer, struct datatype *type, int64_t count,
                     void *file_buffer, int64_t position, intptr_t extra_state);
};

struct extent_callback {
    user_function function;
    status (*invoke)(user_function function, struct datatype *type, int64_t *extent, intptr_t extra_state);
};
