// Makes choices that the standard leaves to the library, by a seed. Each rank has its own sequence of them.
#include "api/routes.h"
#include "base/settings.h"
#include "check/replay.h"
#include "comm/comm.h"
#include "engine/request.h"

#include <unistd.h>

enum { LONGEST_PAUSE_MICROSECONDS = 400, SOURCES_TRIED = 64 };

static struct routes below;

static int choose_below(int limit)
{
    static uint64_t choices;
    return (int)(hash_mix(hash_mix((uint64_t)settings.shuffle, (uint64_t)job.rank), ++choices) %
                 (uint64_t)limit);
}

// Lets other ranks get ahead, and takes in what they send.
static void pause_sometimes(int one_in)
{
    if (choose_below(one_in) == 0)
        usleep((useconds_t)choose_below(LONGEST_PAUSE_MICROSECONDS));
    for (int round = 0; round < SOURCES_TRIED && engine_progress(); round++)
        continue;
}

// ---- Buffering

static status shuffled_send(const void *buf, int64_t count, struct datatype *type, int dest, int tag,
                            struct comm *comm)
{
    pause_sometimes(8);
    return (choose_below(2) ? below.ssend : below.send)(buf, count, type, dest, tag, comm);
}

static status shuffled_isend(const void *buf, int64_t count, struct datatype *type, int dest, int tag,
                             struct comm *comm, struct request **request)
{
    pause_sometimes(8);
    return (choose_below(2) ? below.issend : below.isend)(buf, count, type, dest, tag, comm, request);
}

// ---- Matches

// Any sender whose message is here will do for MPI_ANY_SOURCE.
static int choose_source(int source, int tag, struct comm *comm)
{
    if (source != MPI_ANY_SOURCE)
        return source;
    pause_sometimes(2);
    int first = choose_below(comm->peer_count);
    for (int i = 0; i < smaller(comm->peer_count, SOURCES_TRIED); i++) {
        bool is_here = false;
        int rank = (int)(((int64_t)first + i) % comm->peer_count);
        if (api_iprobe(rank, tag, comm, &is_here, NULL) == OK && is_here)
            return rank;
    }
    return source;
}

static status shuffled_recv(void *buf, int64_t count, struct datatype *type, int source, int tag,
                            struct comm *comm, struct message_status *message_status)
{
    return below.recv(buf, count, type, choose_source(source, tag, comm), tag, comm, message_status);
}

static status shuffled_irecv(void *buf, int64_t count, struct datatype *type, int source, int tag,
                             struct comm *comm, struct request **request)
{
    return below.irecv(buf, count, type, choose_source(source, tag, comm), tag, comm, request);
}

static status shuffled_probe(int source, int tag, struct comm *comm, struct message_status *message_status)
{
    return below.probe(choose_source(source, tag, comm), tag, comm, message_status);
}

static status shuffled_mprobe(int source, int tag, struct comm *comm, struct message **message,
                              struct message_status *message_status)
{
    return below.mprobe(choose_source(source, tag, comm), tag, comm, message, message_status);
}

static status shuffled_iprobe(int source, int tag, struct comm *comm, bool *flag,
                              struct message_status *message_status)
{
    return below.iprobe(choose_source(source, tag, comm), tag, comm, flag, message_status);
}

static status shuffled_waitany(int count, struct request **requests, int *index,
                               struct message_status *message_status)
{
    pause_sometimes(2);
    int first = count > 0 && requests ? choose_below(count) : -1;
    for (int i = 0; first >= 0 && i < count; i++) {
        *index = (int)(((int64_t)first + i) % count);
        if (requests[*index] && requests[*index]->active && requests[*index]->done)
            return below.wait(&requests[*index], message_status);
    }
    return below.waitany(count, requests, index, message_status);
}

// ---- Constructors

static struct request *unfinished_dup;

static status finish_dup(void)
{
    struct request *request = unfinished_dup;
    unfinished_dup = NULL;
    return api_wait(&request, NULL);
}

// MPI_Comm_dup may skip its barrier, since no other constructor can do without the other ranks. All ranks
// must choose alike.
static status shuffled_comm_dup(struct comm *comm, struct comm **newcomm)
{
    if (comm != &comm_world || hash_mix((uint64_t)settings.shuffle, comm->children) % 2)
        return below.comm_dup(comm, newcomm);
    TRY(finish_dup());
    return below.comm_idup(comm, newcomm, &unfinished_dup);
}

static status shuffled_finalize(void)
{
    TRY(finish_dup());
    return below.finalize();
}

void shuffle_install(void)
{
    below = routes;
    routes.send = shuffled_send;
    routes.isend = shuffled_isend;
    routes.recv = shuffled_recv;
    routes.irecv = shuffled_irecv;
    routes.probe = shuffled_probe;
    routes.mprobe = shuffled_mprobe;
    routes.iprobe = shuffled_iprobe;
    routes.waitany = shuffled_waitany;
    routes.comm_dup = shuffled_comm_dup;
    routes.finalize = shuffled_finalize;
}
