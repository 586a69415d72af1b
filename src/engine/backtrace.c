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

static const char *program_path(void)
{
    static char path[PATH_MAX];
    return *path || readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? path : "?";
}

static void add_frame(struct backtrace *trace, uintptr_t address)
{
    struct search search = {.address = address};
    uint32_t file = 0;
    if (dl_iterate_phdr(find_file, &search))
        file = store_path(trace, *search.path ? search.path : program_path());
    trace->frames[trace->count++] = (struct frame){address - search.bias, file};
}

void backtrace_record(struct backtrace *trace, void *start, bool interrupted)
{
    memset(trace, 0, sizeof *trace);
    // A return address belongs to the line after the call.
    add_frame(trace, (uintptr_t)start - !interrupted);

    void *stack[OWN_FRAMES_MAX + FRAMES_MAX];
    int depth = backtrace(stack, LENGTH(stack)), at = 0;
    while (at < depth && stack[at] != start)
        at++;
    while (++at < depth && trace->count < FRAMES_MAX)
        add_frame(trace, (uintptr_t)stack[at] - 1);
}

void backtrace_record_wild_call(struct backtrace *trace, uintptr_t address, uintptr_t return_address)
{
    add_frame(trace, address);
    add_frame(trace, return_address - 1);
}
