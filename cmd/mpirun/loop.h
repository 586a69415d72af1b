// The event loop that each of the launcher's processes runs. None has threads or signal handlers.
#pragma once

#include "base/compiler.h"

extern struct event_base *events;

// Blocks signals until loop_start can take them. Call it before the first fork.
void loop_hold_signals(void);

// Keeps the signals of signal_asks_to_end blocked for good. Call it between loop_hold_signals and loop_start.
void loop_ignore_requests_to_end(void);

// `on_signal` gets the signals that a user may send to end or steer a job.
void loop_start(void (*on_signal)(int number));
_Noreturn void loop_run(void);

bool signal_asks_to_end(int number);

// A callback that runs whenever a descriptor is ready, or once after a delay. Arming it again replaces what
// it waited for. A module that is handed a trigger may also run it directly.
struct trigger {
    void (*run)(struct trigger *trigger);
    struct event *event; // NULL unless armed
};

void trigger_when_readable(struct trigger *trigger, int descriptor);
void trigger_when_writable(struct trigger *trigger, int descriptor);
void trigger_after(struct trigger *trigger, double seconds);
void trigger_cancel(struct trigger *trigger);
