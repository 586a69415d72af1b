#include "transport/fabric.h"

#include "transport/self.h"
#include "transport/shm/shm.h"

struct byte_counts transport_bytes[TRANSPORT_KINDS];

status fabric_start(void)
{
    static bool started;
    if (started)
        return OK;
    started = true;
    return shm_start();
}

void fabric_attach(struct peer *peer)
{
    int rank = process_rank(peer->process);
    if (peer->process == process_in_job(job.id, job.rank))
        peer->transport = &self_transport;
    else if (process_job(peer->process) == job.id && job.host_of[rank] == job.host)
        shm_attach(peer);
    else
        peer_fail(peer, fail(MPI_ERR_PROC_ABORTED, "no transport reaches rank %d", rank));
}
