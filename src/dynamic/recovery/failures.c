// Acting on the launcher's log of deaths.
#include "base/memory.h"
#include "base/settings.h"
#include "boot/deaths.h"
#include "coll/check/check.h"
#include "comm/failure.h"
#include "comm/lookup.h"
#include "dynamic/recovery/recovery.h"
#include "dynamic/recovery/roster.h"
#include "p2p/interrupt.h"
#include "rma/failure.h"
#include "transport/deaths.h"

// What a rank sent before it died is read first, so that the calls which it had finished succeed everywhere.
enum { QUIET_ROUNDS = 8, ROUNDS_MAX = 600 };

// NOLINTNEXTLINE(misc-no-recursion): few communicators depend on one another
void comm_interrupt(struct comm *comm)
{
    struct window *window = window_with_context(comm->context);
    object_retain(&comm->object);
    coll_abort_all(comm);
    p2p_interrupt(comm);
    if (window)
        window_interrupt(window);
    for (struct comm *other = comm_after(NULL); other; other = comm_after(other))
        if (comm_inherit_failure(other, comm))
            comm_interrupt(other);
    object_release(&comm->object);
}

static void handle_deaths(UNUSED struct task *task)
{
    worker_set own = engine_hold(EVERY_WORKER);
    int count = deaths_count();
    for (struct comm *comm = comm_after(NULL); comm; comm = comm_after(comm))
        if (comm_note_deaths(comm))
            comm_interrupt(comm);
    for (int i = deaths_handled; i < count; i++)
        if (process_rank(deaths_at(i)) != JOB_FINISHES)
            check_note_for_finalize(OK, true);
    peers_handle_deaths(count);
    list_each(link, &rosters) {
        revoke_spread(container_of(link, struct roster, link));
        agreement_review(container_of(link, struct roster, link));
    }
    engine_notify();
    engine_hold(own);
}

// This is an idle source (engine.h) until the log grows, and then ordinary until the transports are quiet.
static struct {
    struct source source;
    struct task handling;
    bool awaits_quiet;
    uint64_t bytes_seen;
    int rounds, quiet_rounds;
} log_reader = {.handling = {.run = handle_deaths, .on_any_thread = true}};

static bool transports_are_quiet(void)
{
    uint64_t bytes = 0;
    for (int kind = 0; kind < TRANSPORT_KINDS; kind++)
        bytes += main_endpoint.bytes[kind].received;
    log_reader.quiet_rounds = bytes == log_reader.bytes_seen ? log_reader.quiet_rounds + 1 : 0;
    log_reader.bytes_seen = bytes;
    return log_reader.quiet_rounds == QUIET_ROUNDS || ++log_reader.rounds == ROUNDS_MAX;
}

static bool poll_log(struct source *source)
{
    if (likely(!log_reader.awaits_quiet)) {
        if (likely(deaths_count() == deaths_handled))
            return false;
        log_reader.awaits_quiet = true;
        log_reader.rounds = log_reader.quiet_rounds = 0;
        engine_remove_source(source);
        engine_add_source(main_worker, source);
    } else if (transports_are_quiet()) {
        log_reader.awaits_quiet = false;
        engine_remove_source(source);
        engine_add_idle_source(main_worker, source);
        engine_queue(&log_reader.handling);
    }
    return true;
}

void recovery_on_packet(struct peer *from, const struct packet *packet)
{
    const struct recovery_header *header = packet->header;
    (header->kind <= RECOVERY_DECISION ? agreement_take_packet : revoke_take_packet)(from, packet);
}

void recovery_start(void)
{
    log_reader.source.poll = poll_log;
    if (settings.fault_tolerance)
        engine_add_idle_source(main_worker, &log_reader.source);
}

struct group *recovery_dead_members(const struct comm *comm, int count)
{
    SCOPED process_id *members = allocate_zeroed((size_t)count + 1, sizeof *members);
    for (int i = 0, found = 0; found < count; i++)
        if (comm_includes(comm, deaths_at(i)))
            members[found++] = deaths_at(i);
    return group_new(members, count);
}
