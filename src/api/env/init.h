// Starting and ending the library, for the world model and sessions alike.
#pragma once

#include "comm/group.h"
#include "comm/info.h"

// MPI_Init and each session count as one user. The layers start for the first, and stay up after the last.
status library_open(int thread_level);
void library_close(void);
bool library_has_started(void);

// In check/install.c: fills the routes table with the stand-ins that the settings ask for.
status routes_install_stand_ins(void);

// As the standard spells them, such as "MPI_THREAD_SINGLE". The second gives -1 for anything else.
const char *thread_level_name(int level);
int thread_level_in(const struct info *info);

// Sets the keys of MPI_INFO_ENV.
void info_describe_process(struct info *info);

// A process set's members are `size` consecutive ranks of this job.
status pset_find(const char *name, process_id *first, int *size);
