// Small extensions of Open MPI and MPICH that belong to no larger family.
#include "api/calls.h"
#include "api/checks.h"
#include "base/memory.h"
#include "engine/engine.h"

// Dunlin makes no thread communicators.
status api_comm_test_threadcomm(UNUSED struct comm *comm, bool *flag)
{
    *flag = false;
    return OK;
}

// A session's hints are fixed when it starts, and the standard lets a library ignore later ones.
status api_session_set_info(UNUSED struct session *session, UNUSED struct info *info)
{
    return OK;
}

status api_info_set_hex(struct info *info, const char *key, const void *value, int bytes)
{
    TRY(check_array(value, bytes, "bytes"));
    SCOPED char *text = allocate_zeroed(2 * (size_t)bytes + 1, 1);
    for (int64_t i = 0; i < bytes; i++)
        snprintf(&text[2 * i], 3, "%02X", ((const uint8_t *)value)[i]);
    return api_info_set(info, key, text);
}

// The only stream is MPIX_STREAM_NULL, which stands for all communication.
status api_stream_progress(UNUSED int stream)
{
    engine_progress();
    return OK;
}
