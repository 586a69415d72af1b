#include "engine/backtrace.h"

#include "base/map.h"
#include "base/memory.h"
#include "engine/python.h"
#include "engine/worker.h"

#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { OWN_FRAMES_MAX = 32 };

struct search {
    uintptr_t address, bias;
    const char *path;
};

static int find_file(struct dl_phdr_info *file, UNUSED size_t bytes, void *subject)
{
    struct search *search = subject;
    for (int i = 0; i < file->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &file->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            search->address - file->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            search->bias = file->dlpi_addr;
            search->path = file->dlpi_name;
            return 1;
        }
    }
    return 0;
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
    struct search search = {.address = address};
    bool found = dl_iterate_phdr(find_file, &search);
    *address_in_file = address - search.bias;
    return !found ? NULL : *search.path ? search.path : program_path();
}

static void add_frame(struct backtrace *trace, uintptr_t address)
{
    struct frame *frame = &trace->frames[trace->count++];
    const char *path = code_file_of(address, &frame->address);
    frame->file = path ? paths_store(trace->files, sizeof trace->files, path) : 0;
    frame->in_library = path != program_path();
}

// A return address belongs to the line after the call.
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
    int depth = backtrace(stack, LENGTH(stack)), at = 0;
    while (at < depth && !is_own_code(stack[at])) // a sanitizer's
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
    for (int i = *line ? 0 : backtrace(stack, LENGTH(stack)); i > 0; i--)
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
    int depth = backtrace(stack, LENGTH(stack)), at = 0;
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
