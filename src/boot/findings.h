// Warnings that many ranks may have, and that mpirun prints only once.
#pragma once

#include "base/compiler.h"

// The value of such a NOTE_WARN. Its lowest bits are those of enum warning_group.
enum { FINDING_ERROR = 1 << 6, FINDING_KEYED = 1 << 7, FINDING_KEY_SHIFT = 8 };

// Of the job's findings with one key, the first is printed. An error makes mpirun's exit status nonzero.
void boot_report_finding(uint64_t key, bool is_error, const char *message);
