// Waiting for the launcher's barrier, which boot_barrier_begin or boot_publish_address has entered.
#pragma once

// Makes progress meanwhile. `description` is for reports about hangs, as in "until every rank has called it".
void job_barrier_wait(const char *description);

// The same while the job starts. It sleeps at first, because spinning would slow the ranks that it waits for.
void job_barrier_wait_at_start(const char *description);

// Waits until the job has started, in a call that needs another process or the launcher: see boot/late.h.
// Usually it returns at once.
void job_await_late_start(void);
