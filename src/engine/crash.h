// Reports where a rank crashed.
#pragma once

// Catches the fatal signals for which the program has no handler. The process still dies of its signal.
void crash_start(void);

// Call when a rank gets its wait-state entry only after crash_start: see boot/late.h.
void crash_find_record(void);
