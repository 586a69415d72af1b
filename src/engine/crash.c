#include "engine/crash.h"

#include "base/supervisor.h"
#include "boot/boot.h"
#include "engine/backtrace.h"
#include "engine/wait_table.h"

#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

enum { HANDLER_STACK_BYTES = 128 << 10, NEAR_STACK_BYTES = 64 << 10 };

static struct {
    int number;
    const char *name;
} const fatal_signals[] = {
    {SIGSEGV, "SIGSEGV"}, {SIGBUS, "SIGBUS"}, {SIGFPE, "SIGFPE"}, {SIGILL, "SIGILL"}, {SIGABRT, "SIGABRT"}};

static struct {
    struct crash_record *record; // NULL with no daemon to read it
    pid_t rank_pid;
    atomic_flag has_happened;
} crash = {.has_happened = ATOMIC_FLAG_INIT};
static THREAD_LOCAL uintptr_t within_stack; // a fault above this address is no stack overflow

struct registers {
    uintptr_t instruction, stack;
    const void *return_address_at; // valid at the first instruction of a call
};

static struct registers registers_of(const ucontext_t *context)
{
#ifdef __x86_64__
    const greg_t *saved = context->uc_mcontext.gregs;
    return (struct registers){(uintptr_t)saved[REG_RIP], (uintptr_t)saved[REG_RSP], (void *)saved[REG_RSP]};
#else
    return (struct registers){context->uc_mcontext.pc, context->uc_mcontext.sp,
                              &context->uc_mcontext.regs[30]};
#endif
}

static void record_crash(const siginfo_t *cause, struct registers registers)
{
    uintptr_t address = (uintptr_t)cause->si_addr;
    crash.record->address = address;
    crash.record->has_address = cause->si_code > 0 && cause->si_code != SI_KERNEL &&
                                (cause->si_signo == SIGSEGV || cause->si_signo == SIGBUS);
    crash.record->stack_overflow =
        crash.record->has_address && cause->si_signo == SIGSEGV && address < within_stack &&
        address - registers.stack + NEAR_STACK_BYTES < (uintptr_t)2 * NEAR_STACK_BYTES;
    // Unwinding a smashed stack can itself be fatal, and the first frame is recorded before that.
    atomic_store(&crash.record->signal, cause->si_signo);
    if (crash.record->has_address && address == registers.instruction)
        backtrace_record_wild_call(&crash.record->backtrace, address,
                                   *(const uintptr_t *)registers.return_address_at);
    else
        backtrace_record_interrupted(&crash.record->backtrace, (void *)registers.instruction);
}

static bool say(const char *text)
{
    return write(STDERR_FILENO, text, strlen(text)) >= 0;
}

static void print_crash(int number)
{
    void *stack[FRAMES_MAX];
    for (size_t i = 0; i < LENGTH(fatal_signals); i++)
        if (fatal_signals[i].number == number && say("dunlin: ") && say(supervisor.speaker) &&
            say("crashed with ") && say(fatal_signals[i].name) && say("\n"))
            backtrace_symbols_fd(stack, backtrace_addresses(stack, FRAMES_MAX), STDERR_FILENO);
}

static void on_fatal_signal(int number, siginfo_t *cause, void *context)
{
    // A forked child inherits the handler and the wait-state table, but is no rank.
    if (getpid() == crash.rank_pid) {
        if (atomic_flag_test_and_set(&crash.has_happened))
            sleep(1); // another thread crashed first, and is about to end the process
        else if (crash.record && cause && context)
            record_crash(cause, registers_of(context));
        else
            print_crash(number);
    }
    signal(number, SIG_DFL);
    raise(number);
}

// A thread that overflows its stack has none left for the handler.
static void provide_handler_stack(void)
{
    static char memory[HANDLER_STACK_BYTES];
    stack_t current;
    if (sigaltstack(NULL, &current) == 0 && current.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = sizeof memory}, NULL);
}

void crash_find_record(void)
{
    struct wait_entry *slot = boot_wait_entry();
    crash.record = slot ? &slot->crash : NULL;
}

void crash_start(void)
{
    crash_find_record();
    crash.rank_pid = getpid();
    within_stack = (uintptr_t)__builtin_frame_address(0);
    provide_handler_stack();

    struct sigaction ours = {.sa_sigaction = on_fatal_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK}, theirs;
    for (size_t i = 0; i < LENGTH(fatal_signals); i++)
        if (sigaction(fatal_signals[i].number, NULL, &theirs) == 0 && theirs.sa_handler == SIG_DFL)
            sigaction(fatal_signals[i].number, &ours, NULL);
}
