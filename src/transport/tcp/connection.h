// What the files of the TCP transport share.
#pragma once

#include "engine/engine.h"
#include "net/silence.h"
#include "transport/fabric.h"
#include "transport/stream/frame.h"

enum {
    STAGING_BYTES = 64 * 1024, // of scattered data, packed or unpacked at a time
    TURN_BYTES = 4 << 20,      // of one payload, before other peers get their turn
};

struct tcp_connection {
    struct watch watch; // its descriptor is -1 while there is no socket
    struct peer *peer;
    struct frame_reader reader;
    bool connecting, writing, full;
    int send_error;

    struct list bursting_link; // while `bursting`
    bool bursting;
    int sends_in_round;
    uint64_t round;

    struct list unconfirmed_link; // while `unconfirmed`: the kernel may hold data that the peer's has not got
    bool unconfirmed;
    struct silence silence;
};

// ---- tcp.c

// A full connection is watched for room as well.
void connection_set_full(struct tcp_connection *connection, bool full);
COLD void connection_lose(struct tcp_connection *connection, const char *cause);

// ---- send.c

bool tcp_send_now(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                  const void *data, size_t bytes);
void connection_write_outbox(struct tcp_connection *connection);

// Every poll calls this.
void connections_end_bursts(void);

// ---- silence.c

COLD void connection_start_confirming(struct tcp_connection *connection);
COLD void connection_warn_of_silence(const struct tcp_connection *connection, const char *detail);
