// Collectives on plain bytes, for the library's own use. They are blocking, and are numbered among the
// program's collectives on the communicator.
#pragma once

#include "comm/comm.h"
#include "engine/request.h"
#include "op/op.h"

status coll_barrier(struct comm *comm);
status coll_bcast(void *data, int64_t bytes, int root, struct comm *comm);
status coll_allgather(const void *mine, int64_t bytes, void *all, struct comm *comm);

// In place, on intracommunicators. The scan is inclusive.
status coll_allreduce(void *data, int64_t count, enum builtin_type type, enum builtin_op op,
                      struct comm *comm);
status coll_scan(void *data, int64_t count, enum builtin_type type, enum builtin_op op, struct comm *comm);

// For --explain: prints the rows of the selector's table that can apply to an intracommunicator.
void coll_explain(struct comm *comm, FILE *out);

// For MPI_Finalize, once every rank has reached it: fails if ranks disagreed about a collective, and no call
// has said so. Unless `is_last_user`, a faster rank may have gone on to a collective of a session or of
// OpenSHMEM.
status coll_check_at_finalize(bool is_last_user);
