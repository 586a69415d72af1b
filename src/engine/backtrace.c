#include "engine/backtrace.h"

#include "base/install.h"
#include "base/map.h"
#include "base/memory.h"
#include "engine/python.h"
#include "engine/worker.h"

#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

enum { OWN_FRAMES_MAX = 32 };

struct stack_walk {
    void **addresses;
    int depth, room;
};

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *frame, void *subject)
{
    struct stack_walk *walk = subject;
    void *address = (void *)_Unwind_GetIP(frame);
    if (!address || walk->depth == walk->room)
        return _URC_END_OF_STACK;
    walk->addresses[walk->depth++] = address;
    return _URC_NO_REASON;
}

// backtrace(3) would load the unwinder, which a signal handler may not do, and which would slow every start.
int backtrace_addresses(void **addresses, int room)
{
    struct stack_walk walk = {addresses, 0, room};
    _Unwind_Backtrace(note_frame, &walk);
    return walk.depth;
}

uint32_t paths_store(char *paths, size_t room, const char *path)
{
    size_t at = 1, bytes = strlen(path) + 1;
    for (; paths[at]; at += strlen(paths + at) + 1)
        if (strcmp(paths + at, path) == 0)
            return (uint32_t)at;
    if (at + bytes >= room)
        return 0;
    memcpy(paths + at, path, bytes);
    return (uint32_t)at;
}

static const char *program_path(void)
{
    static char path[PATH_MAX];
    return *path || readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? path : "?";
}

const char *code_file_of(uintptr_t address, uint64_t *address_in_file)
{
    uintptr_t bias = 0;
    const char *path = loaded_file_at(address, &bias);
    *address_in_file = address - bias;
    return !path || *path ? path : program_path();
}

static void add_frame(struct backtrace *trace, uintptr_t address)
{
    struct frame *frame = &trace->frames[trace->count++];
    const char *path = code_file_of(address, &frame->address);
    frame->file = path ? paths_store(trace->files, sizeof trace->files, path) : 0;
    frame->in_library = path != program_path();
}

// A return address may belong to the line after the call, so one is subtracted.
static void add_callers(struct backtrace *trace, void *const *stack, int at, int depth)
{
    for (; at < depth && trace->count < FRAMES_MAX; at++)
        add_frame(trace, (uintptr_t)stack[at] - 1);
}

// OpenSHMEM's bindings are a library of their own, which also holds the name of the call.
static bool is_own_code(const void *address)
{
    uint64_t unused;
    const char *file = code_file_of((uintptr_t)address, &unused);
    return file && (file == code_file_of((uintptr_t)is_own_code, &unused) ||
                    file == code_file_of((uintptr_t)current_call.name, &unused));
}

void backtrace_record_caller(struct backtrace *trace)
{
    memset(trace, 0, sizeof *trace);
    void *stack[OWN_FRAMES_MAX + FRAMES_MAX];
    int depth = backtrace_addresses(stack, LENGTH(stack)), at = 0;
    while (at < depth && !is_own_code(stack[at])) // skips a sanitizer's frames
        at++;
    while (at < depth && is_own_code(stack[at]))
        at++;
    add_callers(trace, stack, at, depth);
    python_line(trace->script_line);
    if (!*trace->script_line)
        python_line_without_lock(trace->script_line);
}

uint64_t backtrace_hash(void)
{
    char line[SCRIPT_LINE_BYTES];
    python_line(line);
    void *stack[OWN_FRAMES_MAX + FRAMES_MAX];
    uint64_t hash = hash_text(0, line);
    for (int i = *line ? 0 : backtrace_addresses(stack, LENGTH(stack)); i > 0; i--)
        hash = hash_mix(hash, (uintptr_t)stack[i - 1]);
    return hash;
}

char *backtrace_call_line(const char *prefix)
{
    enum { CALLERS = 3 };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct backtrace trace;
    backtrace_record_caller(&trace);
    pthread_mutex_lock(&lock);
    SCOPED char *where = source_of_call(&trace, CALLERS);
    pthread_mutex_unlock(&lock);
    return *where ? format_string("\n  %s at %s", prefix, where) : duplicate_string("");
}

void backtrace_record_interrupted(struct backtrace *trace, void *instruction)
{
    memset(trace, 0, sizeof *trace);
    add_frame(trace, (uintptr_t)instruction);
    void *stack[OWN_FRAMES_MAX + FRAMES_MAX];
    int depth = backtrace_addresses(stack, LENGTH(stack)), at = 0;
    while (at < depth && stack[at] != instruction)
        at++;
    add_callers(trace, stack, at + 1, depth);
    python_line_without_lock(trace->script_line);
}

void backtrace_record_wild_call(struct backtrace *trace, uintptr_t address, uintptr_t return_address)
{
    add_frame(trace, address);
    add_frame(trace, return_address - 1);
}
