// The doctor's checks, in the order in which they run. Each prints one line of what it saw, and adds
// findings.
#pragma once

#include "dunlin/doctor/trial.h"

void check_path(void); // prints no line

// Runs a job on each host alone, and fills in `facts` and `works`.
void check_hosts(struct checked_host **hosts, int count);

// Judges the limits and the hardware of those hosts that have facts.
void check_facts(struct checked_host **hosts, int count);

// For two or more working hosts: finds which network they choose, and which cannot connect to which.
void check_routes(struct checked_host **hosts, int count);

// Measures links among working hosts, or shared memory if there is one host.
void check_links(struct checked_host **hosts, int count);

// Adds the finding that a failed trial's messages point to.
void diagnose_failure(const struct trial *trial);
