// The names, types and values are fixed by the MPI Forum's document "The MPIR Process Acquisition Interface".
#include "mpirun/job/debugger.h"

#include "base/memory.h"
#include "mpirun/tree/tree.h"

#define FOR_DEBUGGER __attribute__((used, visibility("default")))

typedef struct {
    char *host_name, *executable_name;
    int pid;
} MPIR_PROCDESC;

enum { MPIR_DEBUG_SPAWNED = 1 };

FOR_DEBUGGER MPIR_PROCDESC *MPIR_proctable;
FOR_DEBUGGER int MPIR_proctable_size;
FOR_DEBUGGER volatile int MPIR_being_debugged, MPIR_debug_state;

// Debuggers only check that these two symbols exist. They say that mpirun is not rank 0, and that it releases
// the ranks itself, so a debugger need not attach to each to set MPIR_debug_gate.
FOR_DEBUGGER int MPIR_i_am_starter, MPIR_partial_attach_ok;

FOR_DEBUGGER __attribute__((noinline)) void MPIR_Breakpoint(void)
{
    __asm__ volatile("" ::: "memory");
}

static MPIR_PROCDESC *table;
static int size, missing;
static bool ranks_are_held;

void debugger_add_launch(struct launch *launch)
{
    launch->facts.is_debugged = ranks_are_held = MPIR_being_debugged;
    size = missing = launch->facts.rank_count;
    table = allocate_zeroed((size_t)size, sizeof *table);
}

static void publish(void)
{
    MPIR_proctable = table;
    MPIR_proctable_size = size;
    MPIR_debug_state = MPIR_DEBUG_SPAWNED;
    if (MPIR_being_debugged)
        MPIR_Breakpoint();
    if (ranks_are_held)
        tree_send(&(struct tree_packet){.kind = PACKET_DEBUGGER_READY, .host = ALL_HOSTS});
}

bool debugger_take_ranks(const struct tree_packet *packet, char *host_name)
{
    struct joined_ranks joined = {0};
    SCOPED void *storage = NULL;
    if (!codec_unpack(code_joined_ranks, &joined, &storage, packet->data, packet->bytes))
        return false;
    for (const struct joined_rank *each = joined.items; each < joined.items + joined.count; each++) {
        if (each->rank < 0 || each->rank >= size)
            return false;
        free(table[each->rank].executable_name);
        table[each->rank] = (MPIR_PROCDESC){host_name, duplicate_string(each->program), each->process};
        if (--missing == 0)
            publish();
    }
    return true;
}
