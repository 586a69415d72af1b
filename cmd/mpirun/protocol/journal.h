// With fault_tolerance, a proxy may be lost with packets on their way through it. Its children then attach to
// their nearest living ancestor, and the two ends make good what is missing:
//
//   mpirun ---- A ---- B ---- C          mpirun and each daemon number their packets, keep them in a journal
//               \\____________/           until a receipt comes, and take only the one that is next in line.
//
// When B is lost, mpirun begins a resync: it exchanges receipts with each host that was below B, and both
// ends send again what the other has not received. A host that does not answer is lost too. Proxies keep no
// journal. The packets that they merge or cache are not numbered, since those can be asked for again.
#pragma once

#include "mpirun/protocol/packet.h"

// mpirun has a journal for each host, and one for broadcasts, whose numbers have this bit.
#define BROADCAST_SERIAL (UINT64_C(1) << 63)

// A receiver sends a receipt after this many bytes, which keeps a journal at about that size.
enum { BYTES_PER_RECEIPT = 256 << 10 };

struct receipt {
    uint64_t own, broadcasts; // the last serial numbers taken
    uint64_t resync;          // the number of the resync that this receipt asks for or answers, or 0
};

struct journal {
    struct evbuffer *kept;
    uint64_t last;
};

// Numbers the packet and keeps a copy, unless it is of a kind that is not numbered.
void journal_add(struct journal *journal, struct tree_packet *packet);

void journal_forget(struct journal *journal, uint64_t received);

// Sends the packets after `received` again, with `host` as their host.
void journal_repeat(const struct journal *journal, uint64_t received, int host,
                    void (*send)(const struct tree_packet *packet));

// Whether the packet's serial number follows `last`. If so, `last` advances and the packet's bytes count as
// unconfirmed.
bool journal_is_next(const struct tree_packet *packet, uint64_t *last, size_t *unconfirmed_bytes);

// Zeroed if the packet is malformed.
struct receipt receipt_in(const struct tree_packet *packet);
