// Buffered sends.
//
// An attached buffer only sets how many bytes may be waiting. The copies live in the library's memory, so a
// send never fails because the buffer is fragmented, and the buffer's own pages are never touched.
#pragma once

#include "p2p/p2p.h"

// The process's pool. A communicator and a session may have their own; NULL means that none is attached.
INTERNAL struct comm_part *process_bsend_pool;

status buffered_attach(struct comm_part **pool, void *buffer, int64_t bytes);

// Waits for the pool's messages first.
status buffered_detach(struct comm_part **part, void **buffer, int64_t *bytes);

// Completes when the messages now in the pool have left.
struct request *buffered_start_flush(struct comm_part *part, struct object *owner);

// Uses the communicator's pool, else its session's, else the process's.
status buffered_send(const struct buffer *data, struct address to);

// The oldest buffered send of any pool that has yet to finish, or NULL.
const struct transfer *buffered_oldest(void);
