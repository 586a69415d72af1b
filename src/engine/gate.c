#include "engine/gate.h"

#include "boot/boot.h"
#include "engine/engine.h"

_Atomic uint8_t api_gate = GATE_CLOSED;
_Atomic enum world_stage world_stage;

void threads_enable(void)
{
    engine_enable_lock();
    if (api_gate != GATE_CLOSED)
        api_gate = GATE_LOCKED;
}

void gate_set_in_use(bool in_use)
{
    uint8_t open = engine_is_threaded ? GATE_LOCKED : job.ledger ? GATE_RECORDED : GATE_OPEN;
    boot_set_in_use(in_use);
    api_gate = in_use ? open : GATE_CLOSED;
}
