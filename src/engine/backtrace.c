#include "engine/backtrace.h"

#include <execinfo.h>
#include <limits.h>
#include <link.h>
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

// Returns where the path is among the trace's files, or 0 if there is no room for it.
static uint32_t store_path(struct backtrace *trace, const char *path)
{
    size_t at = 1, bytes = strlen(path) + 1;
    for (; trace->files[at]; at += strlen(trace->files + at) + 1)
        if (strcmp(trace->files + at, path) == 0)
            return (uint32_t)at;
    if (at + bytes >= sizeof trace->files)
        return 0;
    memcpy(trace->files + at, path, bytes);
    return (uint32_t)at;
}

static void add_frame(struct backtrace *trace, uintptr_t address, const char *program)
{
    struct search search = {.address = address};
    uint32_t file = 0;
    if (dl_iterate_phdr(find_file, &search))
        file = store_path(trace, *search.path ? search.path : program);
    trace->frames[trace->count++] = (struct frame){address - search.bias, file};
}

void backtrace_record(struct backtrace *trace, void *start, bool interrupted)
{
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        program[0] = 0;
    memset(trace, 0, sizeof *trace);
    // A return address belongs to the line after the call.
    add_frame(trace, (uintptr_t)start - !interrupted, program);

    void *stack[OWN_FRAMES_MAX + FRAMES_MAX];
    int depth = backtrace(stack, LENGTH(stack)), at = 0;
    while (at < depth && stack[at] != start)
        at++;
    while (++at < depth && trace->count < FRAMES_MAX)
        add_frame(trace, (uintptr_t)stack[at] - 1, program);
}
