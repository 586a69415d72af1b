// Type signatures, in a form that can be sent and compared.
#pragma once

#include "check/findings.h"
#include "datatype/datatype.h"

enum { TYPE_RUNS_MAX = 16 };

// The start of a sequence of basic types. What lies beyond it is not compared.
struct type_signature {
    int64_t bytes; // of the whole sequence
    int run_count;
    uint8_t types[TYPE_RUNS_MAX]; // each an `enum builtin_type`
    uint32_t counts[TYPE_RUNS_MAX];
};

// Whether the call would accept them.
bool elements_are_usable(int64_t count, const struct datatype *type);

// For unusable elements, `bytes` is -1.
struct type_signature type_signature_of(int64_t count, const struct datatype *type);

// Reports the first value that is sent as one type and received as another. False if there is one.
bool type_signatures_compare(const struct type_signature *sent, const struct caller *sender,
                             const struct type_signature *received, const struct caller *receiver);
