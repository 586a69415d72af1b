// PMI and PMIx servers, for ranks that run another MPI's library because the loader hook did not reach them.
//
//                                        ┌─ "cmd=..." ── PMI-1 or PMI-2, served by the daemon   (wire.c)
//   rank ── loopback port ── (pmi.c) ────┤
//                                        └─ otherwise ── proxy (pmix_proxy.c) ── a child process with the
//                                                                    PMIx library's server (pmix_server.c)
//
// A job that runs on Dunlin's library pays only for the listening socket: the child starts with the first
// PMIx connection. Both protocols exchange data between hosts by a fence at mpirun (fence.c).
#pragma once

#include "base/text.h"

void pmi_listen(bool oversubscribed);

// Puts the servers' address in the ranks' environment, in place of that of any launcher around mpirun.
void pmi_prepare_environment(struct strings *environment);

// Call it once the ranks are gone. It waits until the PMIx server has removed their temporary files.
void pmi_close(void);
