// The daemon: the parent of one host's ranks. It starts them, serves them, and cleans up after them.
// Its parts call only downwards:
//
//   daemon                   takes packets from mpirun
//   start                    starts the ranks
//   service                  serves Dunlin's library
//   finish                   decides when the host is done
//   pmi/, strays             serve other MPIs, and find those that cannot be served
//   failures, programs       tell mpirun how ranks ended, and what has joined
//   deaths, arrivals         the log of deaths, and the barrier
//   profile/                 turns what ranks record into a profile and a trace
//   streams, stdin, shared   standard streams and shared memory
//   host                     state, and the link to mpirun
#pragma once

enum { NOT_ADOPTING = -1 };

// `socket` leads to mpirun, or to this host's proxy. The daemon exits when the other end closes.
// `adopting_as` is as for tree_fork_daemon.
_Noreturn void daemon_run(int socket, int adopting_as);
