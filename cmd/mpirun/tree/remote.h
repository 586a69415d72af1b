// Starting proxies on other hosts, and waiting for them to connect back.
#pragma once

#include "mpirun/tree/branch.h"

// The option and the version after it never change, so that any two versions can report their mismatch.
#define PROXY_OPTION "--dunlin-relay"

// Starts the branches' proxies. Each branch either connects or is reported lost.
void remote_launch(const struct setup *job_setup, struct daemon_branch *first, int count);

// The same for proxies that are already running as mpirun's guests: it invites them to connect here.
void remote_invite(const struct setup *job_setup, struct daemon_branch *first, int count);

// The branch's agent has ended. The job can go on if its proxy is connected.
void remote_command_ended(struct daemon_branch *branch, int wait_status);
