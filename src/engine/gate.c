#include "engine/gate.h"

#include "boot/boot.h"
#include "engine/internal.h"
#include "engine/stand_ins.h"

_Atomic uint8_t api_gate = GATE_CLOSED;
_Atomic enum world_stage world_stage;

void gate_set_in_use(bool in_use)
{
    uint8_t open = calls_have_stand_ins() ? GATE_RECORDED : GATE_OPEN;
    boot_set_in_use(in_use);
    api_gate = in_use ? open : GATE_CLOSED;
    bias_review_gate();
}
