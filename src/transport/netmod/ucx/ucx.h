// UCX as a netmod: messages are active messages, and zero-copy transfers are tagged sends.
#pragma once

#include "transport/netmod/netmod.h"

// Unless `insisted`, it fails where UCX would only run in software.
status ucx_open(bool insisted, bool host_has_adapter, struct opened_network *opened);
