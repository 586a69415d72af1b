// Error handlers, for communicators, windows, files and sessions alike.
//
// An object that has a handler keeps it in the member right after its `struct object`. That is all a kind
// must do: api/env/errors.c has the calls that create, set, get and run the handlers of every kind.
#pragma once

#include "base/callback.h"
#include "base/predefined.h"

struct errhandler {
    struct object object; // a predefined handler's id is its `enum builtin_errhandler`
    enum object_kind target;
    struct error_callback user;
};
INTERNAL struct errhandler builtin_errhandlers[ERRHANDLER_COUNT_ALL];

#define HAS_ERRHANDLER(type)                                                                                 \
    _Static_assert(offsetof(type, errhandler) == sizeof(struct object), "the handler follows the object")

// The handler of MPI_FILE_NULL, which new files inherit.
INTERNAL struct errhandler *default_file_errhandler;

// NULL stands for MPI_FILE_NULL.
static inline struct errhandler **errhandler_of(struct object *owner)
{
    return owner ? (struct errhandler **)(void *)(owner + 1) : &default_file_errhandler;
}

// Holds the new handler and releases the old one. Either may be NULL, as when the owner is made or destroyed.
void errhandler_assign(struct errhandler **slot, struct errhandler *handler);

// Whether the handler, which may be NULL, can be set on objects of this kind. errhandler_check says why not.
bool errhandler_suits(const struct errhandler *handler, enum object_kind kind);
status errhandler_check(const struct errhandler *handler, enum object_kind kind);

// The communicator whose handler gets errors that belong to no object: MPI_COMM_WORLD, as in old versions of
// the standard, until the program sets a handler on MPI_COMM_SELF.
INTERNAL struct comm *default_error_owner;

// The handler that the setting initial_errhandler names. The predefined communicators start with it, and it
// gets errors while the world model is not in use.
struct errhandler *initial_errhandler(void);

// MPI_ERRORS_ARE_FATAL as a default that nobody chose. New communicators inherit it like any other handler.
INTERNAL struct errhandler unset_errhandler;

// If set, as in MPICH, an object with unset_errhandler uses MPI_COMM_WORLD's current handler.
INTERNAL bool unset_handlers_follow;

// Runs the object's handler, or MPI_COMM_WORLD's under unset_handlers_follow.
void errhandler_run_for(struct object *owner, status error);

// True if an error on this object ends the job.
bool errhandler_is_fatal(struct object *owner);

// Returns only if the handler does. It may call the program's code.
void errhandler_run(const struct errhandler *handler, struct object *owner, status error);

// For messages about a handler or key of the wrong kind: "communicators", "windows" and so on.
const char *kind_plural(enum object_kind kind);
