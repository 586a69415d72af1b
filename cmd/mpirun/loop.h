// The event loop that each of the launcher's processes runs. None has threads or signal handlers.
#pragma once

#include "base/compiler.h"

extern struct event_base *events;

// Makes signals wait for loop_start. Call it before the first fork.
void loop_hold_signals(void);

// Between loop_hold_signals and loop_start. Those signals then stay held for good.
void loop_ignore_requests_to_end(void);

// `on_signal` gets those that a user may send to end or steer a job.
void loop_start(void (*on_signal)(int number));
_Noreturn void loop_run(void);

bool signal_asks_to_end(int number);

// Runs whenever a descriptor is ready, or once after a delay. Arming it again replaces what it waited for.
struct trigger {
    void (*run)(struct trigger *trigger);
    struct event *event; // NULL unless armed
};

void trigger_when_readable(struct trigger *trigger, int descriptor);
void trigger_when_writable(struct trigger *trigger, int descriptor);
void trigger_after(struct trigger *trigger, double seconds);
void trigger_cancel(struct trigger *trigger);
