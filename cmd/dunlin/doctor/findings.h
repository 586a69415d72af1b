// What the doctor has found. A finding that holds for many hosts or links is printed once, with their names.
#pragma once

#include "base/text.h"

enum doctor_severity { WARNING, PROBLEM, SEVERITIES }; // a problem makes jobs fail

struct finding_kind {
    enum doctor_severity severity;
    const char *what, *mend;
};

// `subject` names a host or a link. The evidence is shown for the first few subjects.
PRINTF_LIKE(3)
void findings_add(const struct finding_kind *kind, const char *subject, const char *evidence, ...);

// Prints the findings that have been added since the last call.
void findings_print(void);

// How many findings have been printed.
int findings_count(enum doctor_severity severity);
