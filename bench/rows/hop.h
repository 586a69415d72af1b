// How long a bare cache line takes from one rank's core to the other's. A hypervisor moves cores between
// dies from second to second, and figures are comparable only while this stays the same.
#pragma once

// Does nothing unless there are two ranks and BENCH_HOP_FILE names a file that they can share.
void hop_start(void);

// Both ranks call it. It is 0 if hop_start did nothing.
double hop_microseconds(void);
