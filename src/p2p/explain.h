#pragma once

// Lets reports about hangs count packets and point out messages that nobody received.
void p2p_explain_start(void);
