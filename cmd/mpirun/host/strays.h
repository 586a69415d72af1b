// A stray is an MPI program that a rank started with a cleared environment, in a network namespace of its
// own, or as another user. It finds no launcher, so it would run as a job of one rank and seem to succeed.
// The daemon ends the job instead. It also ends the job for a Docker container that could not join, whatever
// that runs.
//
// Dunlin's library asks its ancestors whether one is a daemon (boot/ancestors.h). Other MPIs ask nobody, so
// the daemon looks for them in /proc for as long as any rank has not joined.
#pragma once

// Call it before the ranks start.
void strays_watch(void);
