// Transports move a payload in small pieces, and each copy to or from a device costs microseconds. So a
// device's payload gets a stager for as long as it travels.
#pragma once

#include "device/sharing.h"
#include "transport/peer.h"

// Each replaces the buffer and `done`, and calls the old `done` in the end.
COLD void desc_stage(struct send_descriptor *desc);
COLD void incoming_stage(struct receive_stream *incoming);

// As device_accept, for a peer of this host whose packet may hold an invitation. The mapping is ended once it
// is idle, because the peer cannot get its memory back before.
enum invitation_reply peer_accept_invitation(struct peer *peer, const struct packet *packet,
                                             const struct buffer *data, int64_t bytes);
