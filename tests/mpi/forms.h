// Runs a collective in whichever of its three forms `form` says.
#pragma once

#include "check.h"

enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };
static int form;
static MPI_Request form_request;

static inline int finish_form(int code)
{
    if (code != MPI_SUCCESS)
        return code;
    if (form == PERSISTENT)
        MPI_Start(&form_request);
    code = MPI_Wait(&form_request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT)
        MPI_Request_free(&form_request);
    return code;
}

#define IN_FORM(Name, name, ...)                                                                             \
    (form == BLOCKING      ? MPI_##Name(__VA_ARGS__)                                                         \
     : form == NONBLOCKING ? finish_form(MPI_I##name(__VA_ARGS__, &form_request))                            \
                           : finish_form(MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &form_request)))

// Every int is -1.
static inline int *ints_new(long count)
{
    return memset(malloc((size_t)(count + 1) * sizeof(int)), 0xff, (size_t)(count + 1) * sizeof(int));
}
