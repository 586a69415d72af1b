// How much credit a receiver gives out, so that the sum does not grow with the job.
//
// Each sender has a base window without asking: an equal share of one pool for the ranks of its host, or of
// another for the rest of the job. Up to 32 ranks that is a whole CREDIT_WINDOW, and at 100,000 a few hundred
// bytes. Larger windows are promised from a third pool, and shared among the senders that are busy. When that
// runs low, the receiver recalls the credit of those that have been idle for longest.
#pragma once

#include "p2p/channel.h"

// A sender can hold two windows: one in use, and the next.
enum { CREDIT_POOL = 32 * 2 * CREDIT_WINDOW };

int64_t credit_base_window(process_id process);

// Whether the pool can cover `channel->lacking`. If not, it recalls credit from other senders.
bool credit_can_promise(struct channel *channel);

// Reserves and returns the channel's next window. It covers `channel->lacking`, even if the pool cannot.
int64_t credit_promise(struct channel *channel);

void credit_take_back(struct channel *channel);
