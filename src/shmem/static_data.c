// The main program's global and static variables. Where other PEs share the host, their pages are replaced by
// shared ones with the same contents, so that they cost no more to reach than the heap.
#include "base/memory.h"
#include "coll/coll.h"
#include "shmem/state.h"

#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// The large code model gives a program more than one run of writable pages.
enum { RUNS_MAX = 4 };

static struct dl_phdr_info program;
static const struct segment *shared_runs[RUNS_MAX];
static int shared_run_count;

// Zeros are left out, so that arrays which were never touched still take no memory. The sanitizers would
// object to the gaps between variables.
__attribute__((no_sanitize("address", "thread"))) static void copy_into_zeros(void *to, const void *from,
                                                                              size_t bytes)
{
    typedef uint64_t word __attribute__((may_alias));
    for (size_t i = 0; i < bytes / sizeof(word); i++)
        if (((const word *)from)[i])
            ((word *)to)[i] = ((const word *)from)[i];
}

// ---- A forked child gets a private copy, which is taken before the fork since the parent goes on writing.

static THREAD_LOCAL struct shared_block *copies;

// Reading a hole in the shared file would fill it.
static void copy_used_pages(char *to, const struct segment *run)
{
    off_t start = (off_t)run->file_offset, end = start + (off_t)run->bytes;
    for (off_t at = start; (at = lseek(job.shared_file, at, SEEK_DATA)) >= 0 && at < end;) {
        off_t hole = smaller(lseek(job.shared_file, at, SEEK_HOLE), end);
        copy_into_zeros(to + (at - start), run->base + (at - start), (size_t)(hole - at));
        at = hole;
    }
}

static void before_fork(void)
{
    copies = allocate_zeroed(RUNS_MAX, sizeof *copies);
    for (int i = 0; i < shared_run_count; i++) {
        copies[i].bytes = shared_runs[i]->bytes;
        copies[i].memory =
            mmap(NULL, copies[i].bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (copies[i].memory == MAP_FAILED)
            die("cannot copy the program's static data for a forked child: %m");
        copy_used_pages(copies[i].memory, shared_runs[i]);
    }
}

static void in_parent(void)
{
    for (int i = 0; i < shared_run_count; i++)
        munmap(copies[i].memory, copies[i].bytes);
    free(copies);
}

// The system call is made directly, for the reason that block_move gives.
static void in_child(void)
{
    for (int i = 0; i < shared_run_count; i++)
        if (syscall(SYS_mremap, copies[i].memory, copies[i].bytes, copies[i].bytes,
                    MREMAP_MAYMOVE | MREMAP_FIXED, shared_runs[i]->base) == -1)
            abort(); // the child would write to its parent's variables
    shared_run_count = 0;
    free(copies);
}

// ---- Finding the pages

static int take_first(struct dl_phdr_info *file, UNUSED size_t size, UNUSED void *subject)
{
    program = (struct dl_phdr_info){
        .dlpi_addr = file->dlpi_addr, .dlpi_phdr = file->dlpi_phdr, .dlpi_phnum = file->dlpi_phnum};
    return 1;
}

struct page_run {
    uintptr_t start, end;
};

// The dynamic linker has made the first pages read-only.
static struct page_run writable_pages(const ElfW(Phdr) * load)
{
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE), start = load->p_vaddr, end = start + load->p_memsz;
    for (const ElfW(Phdr) *each = program.dlpi_phdr; each < program.dlpi_phdr + program.dlpi_phnum; each++)
        if (each->p_type == PT_GNU_RELRO && each->p_vaddr < end && each->p_vaddr + each->p_memsz > start)
            start = each->p_vaddr + each->p_memsz;
    return (struct page_run){(program.dlpi_addr + start) / page * page,
                             (program.dlpi_addr + end + page - 1) / page * page};
}

static void add_run(struct page_run run)
{
    size_t bytes = run.end - run.start;
    struct shared_block block = {0};
    if (shmem.host->size > 1) {
        must(shared_allocate(bytes, &block));
        copy_into_zeros(block.memory, (void *)run.start, bytes);
        if (!block_move(&block, (void *)run.start))
            die("cannot share the program's static data: %m");
        shared_runs[shared_run_count++] = &shmem.segments[shmem.segment_count];
    }
    segment_add((char *)run.start, bytes, &block, "of the static data");
}

// PEs that run different programs have no static data in common.
void static_data_start(void)
{
    dl_iterate_phdr(take_first, NULL);
    struct page_run runs[RUNS_MAX];
    int count = 0;
    uint64_t digest = 0;
    for (const ElfW(Phdr) *each = program.dlpi_phdr; each < program.dlpi_phdr + program.dlpi_phnum; each++) {
        if (each->p_type != PT_LOAD || !(each->p_flags & PF_W) || count == RUNS_MAX)
            continue;
        struct page_run run = writable_pages(each);
        digest = hash_mix(digest, run.end - run.start);
        if (run.end > run.start)
            runs[count++] = run;
    }
    uint64_t highest[] = {digest, ~digest};
    must(coll_allreduce(highest, 2, TYPE_UINT64_T, OP_MAX, shmem.world));
    for (int i = 0; i < count && highest[0] == ~highest[1]; i++)
        add_run(runs[i]);
    if (shared_run_count > 0)
        pthread_atfork(before_fork, in_parent, in_child);
}

bool static_data_is_constant(const void *address, size_t bytes)
{
    for (const ElfW(Phdr) *each = program.dlpi_phdr; each < program.dlpi_phdr + program.dlpi_phnum; each++) {
        size_t offset = (uintptr_t)address - program.dlpi_addr - each->p_vaddr;
        if (each->p_type == PT_LOAD && !(each->p_flags & PF_W) && offset < each->p_memsz)
            return bytes <= each->p_memsz - offset;
    }
    return false;
}
