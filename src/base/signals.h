// Saves and restores the program's signal handlers, which libraries such as UCX replace as they load.
#pragma once

#include <signal.h>
#include <stddef.h>

struct signal_handlers {
    struct sigaction actions[NSIG];
    stack_t stack;
};

static inline void signals_save(struct signal_handlers *saved)
{
    sigaltstack(NULL, &saved->stack);
    for (int signal = 1; signal < SIGRTMIN; signal++)
        sigaction(signal, NULL, &saved->actions[signal]);
}

static inline void signals_restore(const struct signal_handlers *saved)
{
    for (int signal = 1; signal < SIGRTMIN; signal++)
        sigaction(signal, &saved->actions[signal], NULL);
    sigaltstack(&saved->stack, NULL);
}
