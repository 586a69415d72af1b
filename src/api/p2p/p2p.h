// What the point-to-point calls share.
#pragma once

#include "api/checks.h"
#include "engine/threads.h"
#include "p2p/p2p.h"

// One side of a message, with its arguments checked. The rank may be MPI_PROC_NULL.
struct message_side {
    struct buffer data;
    struct address address;
};

// These return OK for the special ranks and tags that the side allows.
COLD status explain_bad_destination(int rank, int tag, const struct comm *comm);
status check_unusual_source(int rank, int tag, const struct comm *comm);

static inline bool is_plain_address(int rank, int tag, const struct comm *comm)
{
    return likely((unsigned)rank < (unsigned)comm->peer_count && tag >= 0);
}

// Such a message needs no further check, and buffer_of describes it.
static ALWAYS_INLINE bool is_plain_message(const void *base, int64_t count, const struct datatype *type,
                                           int rank, int tag, const struct comm *comm)
{
    return is_plain_address(rank, tag, comm) && are_plain_elements(base, count, type) &&
           !devices_are_possible();
}

// The hottest calls build the address themselves, which keeps it in registers: see struct address.
static inline struct address user_address(struct comm *comm, int rank, int tag)
{
    return (struct address){comm, CONTEXT_USER, rank, tag};
}

static inline status check_source(int rank, int tag, struct comm *comm, struct address *from)
{
    if (!is_plain_address(rank, tag, comm))
        TRY(check_unusual_source(rank, tag, comm));
    *from = user_address(comm, rank, tag);
    return OK;
}

// A message with no data needs no buffer, and MPICH's programs give it no datatype either.
static ALWAYS_INLINE status check_message(const void *base, int64_t count, const struct datatype *type,
                                          int rank, struct buffer *data)
{
    if (unlikely(!type) && count == 0)
        type = &builtin_types[TYPE_BYTE];
    return check_buffer(base, rank == MPI_PROC_NULL && count > 0 ? 0 : count, type, data);
}

static ALWAYS_INLINE status check_send(const void *base, int64_t count, const struct datatype *type, int rank,
                                       int tag, struct comm *comm, struct message_side *send)
{
    if (!is_plain_address(rank, tag, comm))
        TRY(explain_bad_destination(rank, tag, comm));
    send->address = user_address(comm, rank, tag);
    return check_message(base, count, type, rank, &send->data);
}

static ALWAYS_INLINE status check_receive(void *base, int64_t count, const struct datatype *type, int rank,
                                          int tag, struct comm *comm, struct message_side *receive)
{
    TRY(check_source(rank, tag, comm, &receive->address));
    return check_message(base, count, type, rank, &receive->data);
}

static inline void set_proc_null_status(struct message_status *message_status)
{
    if (message_status)
        message_status_copy(message_status,
                            &(struct message_status){.source = MPI_PROC_NULL, .tag = MPI_ANY_TAG});
}

// A request for the program that holds the communicator and the layout.
static inline struct transfer *transfer_new_on(worker_set set, const struct request_type *type,
                                               const struct message_side *side)
{
    struct transfer *transfer = request_new_on(set, type, &side->address.comm->object);
    transfer->buffer = side->data;
    transfer->address = side->address;
    buffer_retain(&side->data);
    return transfer;
}

static inline struct transfer *transfer_new(const struct request_type *type, const struct message_side *side)
{
    return transfer_new_on(side->address.comm->object.workers, type, side);
}

// Hands a long nonblocking operation to the progress thread. Call it before the program gets the request.
static inline void overlap_if_long(struct request *request, int64_t bytes)
{
    if (unlikely(bytes >= OVERLAP_BYTES_MIN))
        progress_thread_take_on(request);
}

// These allow MPI_PROC_NULL. If `copy` is given, short data that cannot leave at once is sent from `*copy`,
// which is allocated if NULL and replaces the transfer's buffer. The caller frees it, and releases the old
// buffer.
void start_send(struct transfer *send, unsigned mode, void **copy);

static inline void start_receive(struct transfer *receive)
{
    if (likely(receive->address.rank != MPI_PROC_NULL)) {
        p2p_start_receive(receive);
    } else {
        set_proc_null_status(&receive->request.status);
        request_complete(&receive->request, OK);
    }
}
