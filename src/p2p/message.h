// Probing: looking at a message without receiving it, or setting it aside for one particular receive.
#pragma once

#include "p2p/p2p.h"

// What MPI_Mprobe sets aside.
struct message {
    struct object object;
    struct comm *comm;
    struct channel *channel;
    struct unexpected *unexpected;
};
INTERNAL struct message message_no_proc;

// Waits for a message if `found` is NULL, and otherwise tests for one. Sets it aside if `message` is given.
status p2p_probe(struct address from, bool *found, struct message **message,
                 struct message_status *message_status);

// Starts a receive whose request and buffer are set, and frees the handle of `message`.
void p2p_receive_message(struct transfer *receive, struct message *message);
