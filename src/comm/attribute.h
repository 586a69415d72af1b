// Values that the program caches on communicators, datatypes and windows.
//
// An owner keeps a `struct attribute *`, NULL at first. All that can fail here may call the program's code.
#pragma once

#include "base/callback.h"
#include "base/predefined.h"

struct keyval {
    struct object object; // a predefined key's id is its `enum builtin_keyval`
    enum object_kind target;
    struct copy_callback copy;
    struct delete_callback delete;
    intptr_t extra_state;
    // Programs go on using a key that they have freed, and free it again from its delete callback. So each
    // attribute holds a handle to its key, and the program's own is dropped only once.
    bool freed;
};
INTERNAL struct keyval builtin_keyvals[KEYVAL_COUNT_ALL];

struct attribute;

// These three check the key. `*value` is written only if found, and stays valid while the attribute is set.
status attribute_set(struct object *owner, struct attribute **list, struct keyval *keyval,
                     struct attribute_value value);
status attribute_get(const struct object *owner, const struct attribute *list, const struct keyval *keyval,
                     const struct attribute_value **value, bool *found);
status attribute_delete(struct object *owner, struct attribute **list, struct keyval *keyval);

// Sets an attribute that the program can only read, such as KEYVAL_WIN_BASE. It is never copied.
void attribute_set_builtin(struct attribute **list, enum builtin_keyval key, struct attribute_value value);

// For a duplicate of `owner`. After a failure the caller deletes what `*copies` holds by then.
status attributes_copy(struct object *owner, struct attribute *const *list, struct attribute **copies);

// True if deleting the attributes would run a callback.
bool attributes_have_deleters(const struct attribute *list);

// For the call that frees the owner's handle. Goes newest first, and stops at a callback that fails.
status attributes_delete_all(struct object *owner, struct attribute **list);

// Frees what is left without running callbacks, when the owner is destroyed.
void attributes_discard(struct attribute **list);

// Fails unless the program made the key, for this kind.
status keyval_check_own(const struct keyval *keyval, enum object_kind kind);
