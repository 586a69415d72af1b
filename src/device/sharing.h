// Letting another process of the host write straight into a device's memory.
#pragma once

#include "device/queue.h"

// Where to write.
struct invitation {
    struct share_handle handle;
    uint64_t id, start, address; // of the allocation, and of the room in it
    uint64_t frees;              // how often the inviter has found allocations of its invitations freed
};

// False if the first `bytes` of `room` cannot be written that way. Otherwise `room` stays in place until
// device_end_invitation, which finishes the delivery if the other process has written.
bool device_invite(const struct buffer *room, int64_t bytes, struct invitation *invitation);
void device_end_invitation(const struct buffer *room, bool was_accepted);

// Copies the first `bytes` of `data`, which is on a device, and waits for that. False, with nothing copied,
// if that device cannot reach the room. `inviter` tells processes apart, and is 0 for this one.
bool device_accept(const struct invitation *invitation, uint64_t inviter, const struct buffer *data,
                   int64_t bytes);

// Unmaps what device_accept has not used since then, by clock_now. Returns whether any mapping is left.
bool device_unmap_idle(int64_t since);
