// How processes of different jobs come to reach each other, always over TCP.
//
// No job learns another's secret. A contact holds its job's public key, and two jobs that have each met a
// contact of the other derive a key of their own from it. So contacts may travel in ordinary messages.
#pragma once

#include "boot/boot.h"
#include "net/connection_manager.h"

enum { HOST_NAME_BYTES = 64, PORT_TOKEN_BYTES = 208 };

// Holds no pointers, so it can be sent as it is.
struct job_contact {
    process_id process;
    uint8_t public_key[KEY_BYTES];
    char host[HOST_NAME_BYTES];
    struct tcp_address address;
};

// Starts listening if this process does not yet.
status directory_own_contact(struct job_contact *contact);

// After this, peer_of(contact->process) works, once that process has met a contact of this job too (until
// then, packets wait). Contacts of this job, and contacts met before, are ignored.
status directory_meet(const struct job_contact *contact);

// A port token is the part of an MPI port's name with which any process can reach this one. It has no spaces
// or shell characters, and is the same on every call. Starts listening if this process does not yet.
status directory_own_port_token(char token[PORT_TOKEN_BYTES]);

// After this, peer_of(*server) works. The server needs no contact to answer: it sends to the peer that a
// packet came from. Text that is no port token is MPI_ERR_PORT. If the server is gone, its peer fails.
status directory_use_port_token(const char *token, process_id *server);

// ---- Within the transports

// Starts listening if this process does not yet.
status directory_open(struct tcp_address *address);

// Takes a connection_id. Ends in tcp_connected or tcp_connect_failed, unless it fails at once.
status directory_connect(uint64_t id, struct connect_limits limits);
void directory_cancel(uint64_t id);

// True for a port's client whose contact has yet to come. Only it can make the connection again.
bool directory_is_unmet_client(process_id process);

// Returns 1 for a process of another job.
int directory_count_rails(process_id process);

void directory_close(void);

bool directory_was_refused(void);

// True while a connection is being made.
bool directory_is_busy(void);
