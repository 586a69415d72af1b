// How `dunlin status` reaches a job: it connects, and reads a description to the end.
#pragma once

// A socket's name goes on with the user's id, and then the job's ids after commas: the server's process id,
// and those that a batch system gave the job.
#define STATUS_SOCKET_PREFIX "dunlin-status-"
