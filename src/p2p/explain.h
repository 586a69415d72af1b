#pragma once

#include <stdio.h>

// Writes a few lines about the program's own messages, each to follow "rank N ".
void p2p_list_unreceived(FILE *out);

// Lets reports about hangs count packets and point out messages that nobody received.
void p2p_explain_start(void);
