// A rank's connection to the PMI or PMIx server, and what either protocol tells the daemon about that rank.
#pragma once

#include "base/list.h"
#include "mpirun/host/host.h"

struct pmi_client {
    struct bufferevent *stream;
    struct bufferevent *server; // for PMIx: the proxy's connection to the library's server
    struct rank *rank;          // NULL until it has joined
    int program;                // which of that rank's programs it is
    pid_t process;
    bool speaks_pmi2;

    // For PMI-1 and PMI-2: while it waits at the barrier or for a host's attribute, the request to answer
    struct list waiting;
    struct json_t *request;
};

struct pmi_client *pmi_client_new(int socket, void (*readable)(struct bufferevent *stream, void *client));
void pmi_client_close(struct pmi_client *client);

// A bufferevent's event callback, for either stream of a client.
void pmi_client_on_hangup(struct bufferevent *stream, short what, void *client);

// Closes the client and returns false if it cannot join as that rank.
bool pmi_client_join(struct pmi_client *client, int number, const char *protocol);

void pmi_rank_finalize(struct rank *rank);
void pmi_rank_abort(struct rank *rank, int code);

// Ends the job, for a request that is not served.
void pmi_rank_refuse(struct rank *rank, const char *request);

// The job's PMIx namespace, and the name of its PMI key-value space.
const char *pmi_job_name(void);
