#include "mpirun/job/libraries.h"

#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/job/ending.h"
#include "mpirun/job/output.h"
#include "mpirun/job/spawned.h"
#include "mpirun/loop.h"

#include <string.h>

#define USUAL_CAUSES "a container, a static or setcap program, or no LD_AUDIT"

// The first rank to join the latest round of programs.
static struct {
    int round, rank, host;
    char *library;
} first;

static bool all_have_joined;

// This warning is only for ranks on another MPI. Dunlin's library publishes what it waits for, and so gets a
// fuller report.
static void warn_of_missing_ranks(UNUSED struct trigger *trigger)
{
    if (!all_have_joined && !ending_has_begun())
        output_say("rank %d has waited %d s in its own MPI's MPI_Init for ranks that have not called it",
                   first.rank, (int)settings.join_timeout);
}

void libraries_note_all_joined(void)
{
    all_have_joined = true;
}

void libraries_check(const struct setup *setup, const struct tree_packet *joined, bool quiet)
{
    static bool has_said;
    SCOPED char *library = joined->bytes
                               ? format_string("its own MPI, by %.*s", (int)joined->bytes, joined->data)
                               : duplicate_string("Dunlin's library");
    const char *host = setup->names[joined->host];
    if (joined->value > first.round) {
        free(first.library);
        first = (__typeof__(first)){joined->value, joined->rank, joined->host, duplicate_string(library)};
    }
    if (joined->value == first.round && strcmp(library, first.library) != 0) {
        ending_fail(
            1,
            "rank %d on %s uses %s, but rank %d on %s uses %s, so they cannot form one job. A rank keeps "
            "its own MPI when the loader hook does not reach it (" USUAL_CAUSES ")",
            first.rank, setup->names[first.host], first.library, joined->rank, host, library);
    } else if (joined->bytes && *spawned_parent_port()) {
        ending_fail(1, "rank %d on %s uses %s, so it cannot reach the job that spawned it (" USUAL_CAUSES ")",
                    joined->rank, host, library);
    } else if (joined->bytes && !has_said && !quiet) {
        static struct trigger patience = {.run = warn_of_missing_ranks};
        trigger_after(&patience, (double)settings.join_timeout);
        has_said = true;
        output_say("Dunlin's library is not in use: rank %d on %s runs on %s (" USUAL_CAUSES ")",
                   joined->rank, host, library);
    }
}
