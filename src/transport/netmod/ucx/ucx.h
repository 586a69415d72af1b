// UCX as a netmod: messages are active messages, and a loan is a tagged send, which UCX moves by remote
// get on hardware that has it.
#pragma once

#include "transport/netmod/netmod.h"

// Unless `insisted`, it fails where UCX would only run in software.
status ucx_open(bool insisted, bool has_adapter, struct opened_network *opening);
