#include "comm/session.h"

#include "engine/engine.h"

_Atomic uint8_t api_gate = GATE_CLOSED;
_Atomic enum world_stage world_stage;

static int users;

static void update_gate(void)
{
    api_gate = users == 0 ? GATE_CLOSED : engine_is_threaded ? GATE_LOCKED : GATE_OPEN;
}

void threads_enable(void)
{
    if (!engine_is_threaded)
        engine_enable_lock();
    update_gate();
}

void gate_add_user(void)
{
    if (users++ == 0)
        boot_set_in_use(true);
    update_gate();
}

void gate_remove_user(void)
{
    if (--users == 0)
        boot_set_in_use(false);
    update_gate();
}
