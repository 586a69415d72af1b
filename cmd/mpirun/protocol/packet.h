// What travels along the tree: down from mpirun to the daemons, and up from them.
#pragma once

#include "base/compiler.h"

enum tree_packet_kind {
    // Down
    PACKET_SETUP,          // data: struct setup; the receiver starts the hosts from `host` up to `value`
    PACKET_LAUNCH,         // data: struct launch
    PACKET_RELEASE,        // from the barrier; data: the first rank with each kind of address, if any
    PACKET_ADDRESSES,      // value: a host; rank: counts the exchanges; data: its address page
    PACKET_FENCED,         // rank: the tag of a PMI fence; data: that of all its hosts
    PACKET_DEBUGGER_READY, // the ranks may leave MPI_Init
    PACKET_INPUT,          // for the ranks that read it; no data: the end of it
    PACKET_PAUSE,          // value: which of the ranks' streams to stop reading, a bit for each descriptor
    PACKET_SIGNAL,         // value: the signal to pass on; rank: the size of the terminal
    PACKET_END,            // value: the signal, which is SIGKILL in the end; rank: the job's exit status
    PACKET_QUERY,          // value: a serial number; data: struct query
    PACKET_GRANTED,        // a rank's request; value: its serial number
    PACKET_DENIED,         // likewise

    // Up
    PACKET_SHAPE,       // data: struct host_shape
    PACKET_PRESENT,     // an adopted rank has connected; value: its hello's job id; data: the host's name
    PACKET_OUTPUT,      // value: the stream; data: whole lines, unless one was kept waiting too long
    PACKET_INPUT_TAKEN, // value: whether the rank may read more
    PACKET_STARTED,     // all of the host's ranks, of a spawned job that does not use MPI
    PACKET_JOINED,      // value: how many MPI programs this rank has started
    PACKET_LIBRARY,     // value: likewise; data: PMI or PMIx, or none for Dunlin's
    PACKET_ALL_JOINED,  // data: struct joined_ranks
    PACKET_EXITED,      // without a failure; value: as for PACKET_JOINED
    PACKET_ARRIVED,     // all of the host's ranks, at the barrier; data: their address page, if any
    PACKET_WANT_PAGE,   // value: the host whose addresses are needed
    PACKET_FENCE,       // as PACKET_FENCED, of one host; value: how many hosts take part
    PACKET_REPLY,       // value: the query's serial number; rank: for how many more hosts; data: struct reply
    PACKET_REQUEST,     // as in NOTE_REQUEST
    PACKET_PROFILE,     // data: a piece of the page, as JSON
    PACKET_TRACE,       // data: whole events
    PACKET_WARNING,     // data, here and in the next five: what to print
    PACKET_FAILURE,     // value: the exit status
    PACKET_LATE_FAILURE, // likewise, of a rank that had finished with MPI, so that the others can finish too
    PACKET_CRASH,        // announces the same host's PACKET_FAILURE, which adds a backtrace
    PACKET_PEER_LOST,    // a consequence of some other failure
    PACKET_HOSTS_LOST,   // the hosts from `host` up to `value`
    PACKET_FINISHED,     // the host's ranks have ended, and all of their output is sent

    // With fault_tolerance
    PACKET_DEATHS, // either way; data: entries for boot/deaths.h; rank: on the way up, the one that died
    PACKET_DEATH_REPORT, // up, in place of PACKET_FAILURE
    PACKET_DEAD_HOST,    // down; value: a host that the job goes on without
    PACKET_RECEIPT,      // either way; data: struct receipt
    PACKET_ANCESTORS,    // to proxies; data: the addresses of those above their parent, nearest first
    PACKET_ATTACHED,     // up, from a proxy that has a new parent; it brings the hosts up to `value`
    PACKET_CLOSING,      // to proxies: the job is ending, so a closed link is no loss

    // Up from the parent of `host`, and then from mpirun to that host
    PACKET_INVITATION, // data: where the parent listens
    PACKET_KINDS,
};

enum { WARNING_PMI_BARRIER = 63 }; // a warning_group that only daemons use

enum { ALL_HOSTS = -1, BOTH_STREAMS = 1 << 1 | 1 << 2, PACKET_BYTES_MAX = 1 << 30 };

// All but `data` is the header on the wire. Hosts are numbered so that those under a daemon are consecutive.
struct tree_packet {
    int32_t kind;
    int32_t host; // the sender on the way up, the receiver on the way down
    int32_t rank, value;
    uint64_t serial; // see journal.h
    uint32_t bytes;
    const char *data; // not aligned, and not ended by a zero byte
};

enum { PACKET_HEADER_BYTES = offsetof(struct tree_packet, bytes) + sizeof(uint32_t) };
