// Saying where a rank crashed.
#pragma once

// Catches the fatal signals that the program has left alone. The process still dies of its signal.
void crash_start(void);

// For a rank that has only now got a wait-state entry.
void crash_find_record(void);
