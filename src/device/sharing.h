// Letting another process of the host, the guest, write straight into a device's memory.
//
// Virtual memory is named by files. They are slow to make and keep the memory allocated, so the inviter
// makes them only for a guest that lacks a mapping, and closes them when it has answered.
//
//   inviter                      guest
//   regions -->                  writes if it has them mapped, or declines
//   regions with files -->       maps them and writes, or declines
//   a bounce buffer -->          writes; later messages for these regions start here
#pragma once

#include "device/queue.h"

// It keeps an invitation within 8 KB, which transports deliver in one piece.
enum { INVITATION_REGIONS_MAX = 240 };

// Where to write. Only virtual memory has several regions.
struct invitation {
    struct ipc_handle handle;
    int64_t address; // of the room
    uint64_t frees;  // how often the inviter has found regions of this method freed
    int64_t count;
    struct ipc_region regions[INVITATION_REGIONS_MAX];
};

static inline size_t invitation_bytes(const struct invitation *invitation)
{
    return offsetof(struct invitation, regions) + (size_t)invitation->count * sizeof(struct ipc_region);
}

void invitation_close_files(struct invitation *invitation);

enum invitation_reply {
    INVITATION_WRITTEN,
    INVITATION_DECLINED, // another invitation may work
    INVITATION_UNUSED,   // the data must travel some other way
};

// ---- invite.c

// NULL if the first `bytes` of `room` cannot be written that way. Otherwise the caller frees the result, and
// `room` stays in place until device_end_invitation, which finishes the delivery.
struct invitation *device_invite(const struct buffer *room, int64_t bytes, uint64_t guest, bool was_declined);
void device_end_invitation(const struct buffer *room, enum invitation_reply reply);

// ---- accept.c

// Copies the first `bytes` of `data`, which is on a device, and waits for that; or copies nothing. The
// invitation's files are descriptors of this process. `inviter` tells processes apart, and is 0 for this one.
enum invitation_reply device_accept(const struct invitation *invitation, uint64_t inviter,
                                    const struct buffer *data, int64_t bytes);

// Unmaps what device_accept has not used since then, by clock_now. Returns whether any mapping is left.
bool device_unmap_idle(int64_t since);
