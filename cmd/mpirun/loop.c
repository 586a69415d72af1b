#include "mpirun/loop.h"

#include "base/status.h"
#include "mpirun/process.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

struct event_base *events;

static sigset_t wanted_signals;
static int signal_descriptor;
static void (*signal_handler)(int number);

void loop_hold_signals(void)
{
    static const int wanted[] = {SIGCHLD, SIGINT,  SIGTERM, SIGQUIT, SIGHUP, SIGTSTP,
                                 SIGCONT, SIGUSR1, SIGUSR2, SIGALRM, SIGURG, SIGWINCH};
    // A signal that the shell has ignored or blocked, as for nohup or a background job, neither ends nor
    // stops the job.
    for (const int *number = wanted; number < wanted + LENGTH(wanted); number++) {
        bool is_off = sigismember(&inherited.ignored, *number) || sigismember(&inherited.blocked, *number);
        if (!is_off || !(signal_asks_to_end(*number) || *number == SIGTSTP))
            sigaddset(&wanted_signals, *number);
    }

    sigset_t held = wanted_signals;
    sigaddset(&held, SIGPIPE);
    sigaddset(&held, SIGXFSZ);
    sigaddset(&held, SIGTTIN);
    sigaddset(&held, SIGTTOU);
    sigprocmask(SIG_BLOCK, &held, NULL);
    signal(SIGCHLD, SIG_DFL); // while it is ignored, children leave no wait status
}

bool signal_asks_to_end(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

void loop_ignore_requests_to_end(void)
{
    for (int number = 1; number < NSIG; number++)
        if (signal_asks_to_end(number))
            sigdelset(&wanted_signals, number);
}

static void take_signal(UNUSED struct trigger *trigger)
{
    struct signalfd_siginfo received;
    if (read(signal_descriptor, &received, sizeof received) != sizeof received)
        return;
    if (received.ssi_signo == SIGCHLD)
        process_reap();
    else
        signal_handler((int)received.ssi_signo);
}

void loop_start(void (*on_signal)(int number))
{
    static struct trigger signalled = {.run = take_signal};
    signal_handler = on_signal;
    signal_descriptor = signalfd(-1, &wanted_signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signal_descriptor < 0 || !(events = event_base_new()))
        die("cannot start the event loop: %s", describe_errno());
    trigger_when_readable(&signalled, signal_descriptor);
}

void loop_run(void)
{
    event_base_dispatch(events);
    die("the event loop failed: %m");
}

static void fire(UNUSED int descriptor, short what, void *subject)
{
    struct trigger *trigger = subject;
    if (what & EV_TIMEOUT)
        trigger_cancel(trigger);
    trigger->run(trigger);
}

static void arm(struct trigger *trigger, int descriptor, short what, const struct timeval *delay)
{
    trigger_cancel(trigger);
    trigger->event = event_new(events, descriptor, what, fire, trigger);
    if (!trigger->event || event_add(trigger->event, delay))
        die("cannot wait for an event: %m");
}

void trigger_when_readable(struct trigger *trigger, int descriptor)
{
    arm(trigger, descriptor, EV_READ | EV_PERSIST, NULL);
}

void trigger_when_writable(struct trigger *trigger, int descriptor)
{
    arm(trigger, descriptor, EV_WRITE | EV_PERSIST, NULL);
}

void trigger_after(struct trigger *trigger, double seconds)
{
    int64_t microseconds = (int64_t)(seconds * 1e6);
    event_base_update_cache_time(events);
    arm(trigger, -1, 0, &(struct timeval){microseconds / 1000000, microseconds % 1000000});
}

void trigger_cancel(struct trigger *trigger)
{
    if (trigger->event)
        event_free(trigger->event);
    trigger->event = NULL;
}
