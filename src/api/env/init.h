// How the library was started, and what it says of its process.
#pragma once

#include "comm/comm.h"
#include "comm/info.h"

static inline bool library_has_started(void)
{
    return comm_world.group != NULL;
}

// Names are as the standard spells them, such as "MPI_THREAD_SINGLE". thread_level_in gives -1 for any other.
const char *thread_level_name(int level);
int thread_level_in(const struct info *info);
int thread_level_in_settings(void); // for MPI_Init

// The calling thread has started MPI, with this level of thread support.
void note_main_thread(int level);

// Sets the keys of MPI_INFO_ENV.
void info_describe_process(struct info *info);

// A process set's members are `size` consecutive ranks of this job.
status pset_find(const char *name, process_id *first, int *size);
