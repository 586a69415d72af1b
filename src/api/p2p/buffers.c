// Attaching, flushing and detaching the buffers of buffered sends.
#include "api/calls.h"
#include "comm/session.h"
#include "p2p/buffered.h"

static status flush(struct comm_part *pool)
{
    struct request *request = buffered_start_flush(pool, NULL);
    return api_wait(&request, NULL);
}

status api_buffer_attach(void *buffer, int64_t size)
{
    return buffered_attach(&process_bsend_pool, buffer, size);
}

status api_buffer_detach(void **buffer_addr, int64_t *size)
{
    return buffered_detach(&process_bsend_pool, buffer_addr, size);
}

status api_buffer_flush(void)
{
    return flush(process_bsend_pool);
}

status api_buffer_iflush(struct request **request)
{
    *request = buffered_start_flush(process_bsend_pool, NULL);
    return OK;
}

status api_comm_attach_buffer(struct comm *comm, void *buffer, int64_t size)
{
    return buffered_attach(&comm->bsend_pool, buffer, size);
}

status api_comm_detach_buffer(struct comm *comm, void **buffer_addr, int64_t *size)
{
    return buffered_detach(&comm->bsend_pool, buffer_addr, size);
}

status api_comm_flush_buffer(struct comm *comm)
{
    return flush(comm->bsend_pool);
}

status api_comm_iflush_buffer(struct comm *comm, struct request **request)
{
    *request = buffered_start_flush(comm->bsend_pool, &comm->object);
    return OK;
}

status api_session_attach_buffer(struct session *session, void *buffer, int64_t size)
{
    return buffered_attach(&session->bsend_pool, buffer, size);
}

status api_session_detach_buffer(struct session *session, void **buffer_addr, int64_t *size)
{
    return buffered_detach(&session->bsend_pool, buffer_addr, size);
}

status api_session_flush_buffer(struct session *session)
{
    return flush(session->bsend_pool);
}

status api_session_iflush_buffer(struct session *session, struct request **request)
{
    *request = buffered_start_flush(session->bsend_pool, &session->object);
    return OK;
}
