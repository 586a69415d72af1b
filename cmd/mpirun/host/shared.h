// The memory that a daemon shares with its ranks. It has no name, so nothing can be left behind.
#pragma once

#include "mpirun/host/host.h"

// Maps a new zeroed file, and gives its descriptor in `file`.
void *shared_memory_new(size_t bytes, int *file);

// Returns the descriptor of a new file that holds a copy of the data.
int shared_file_of(const void *data, size_t bytes);

// Reads a file to its end and closes it. The caller frees the result, which a zero byte follows.
char *shared_file_read(int file, size_t *bytes);

// Makes the host's file, once `host` is filled in: the job as ranks see it, and then the wait-state table.
void host_file_create(bool oversubscribed);
void host_file_set_place(int local_rank, place place);
void host_file_set_cache_size(int64_t bytes);

// -1 before host_file_create.
int host_file_descriptor(void);

// The rank's entry in the wait-state table, or a blank one if the host's file was never made.
void *wait_entry(const struct rank *rank);
