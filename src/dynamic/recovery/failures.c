// Acting on the launcher's log of deaths.
#include "base/memory.h"
#include "base/settings.h"
#include "boot/deaths.h"
#include "coll/check/check.h"
#include "comm/failure.h"
#include "comm/lookup.h"
#include "dynamic/recovery/recovery.h"
#include "dynamic/recovery/roster.h"
#include "engine/lookout.h"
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

static bool is_awaiting_quiet;

static bool await_quiet(struct source *source)
{
    static struct task task = {.run = handle_deaths, .on_any_thread = true};
    static uint64_t bytes_seen;
    static int rounds, quiet_rounds;
    uint64_t bytes = 0;
    for (int kind = 0; kind < TRANSPORT_KINDS; kind++)
        bytes += main_endpoint.bytes[kind].received;
    quiet_rounds = bytes == bytes_seen ? quiet_rounds + 1 : 0;
    bytes_seen = bytes;
    if (quiet_rounds == QUIET_ROUNDS || ++rounds == ROUNDS_MAX) {
        rounds = quiet_rounds = 0;
        is_awaiting_quiet = false;
        engine_remove_source(source);
        engine_queue(&task);
    }
    return true;
}

static void look_at_log(void)
{
    static struct source source = {.poll = await_quiet};
    if (likely(deaths_count() == deaths_handled) || is_awaiting_quiet)
        return;
    is_awaiting_quiet = true;
    engine_add_source(main_worker, &source);
}

static void on_packet(struct peer *from, const struct packet *packet)
{
    const struct recovery_header *header = packet->header;
    (header->kind <= RECOVERY_DECISION ? agreement_take_packet : revoke_take_packet)(from, packet);
}

void recovery_start(void)
{
    packet_handlers[PACKET_RECOVERY] = on_packet;
    if (settings.fault_tolerance)
        engine_lookout = look_at_log;
}

struct group *recovery_dead_members(const struct comm *comm, int count)
{
    SCOPED process_id *members = allocate_zeroed((size_t)count + 1, sizeof *members);
    for (int i = 0, found = 0; found < count; i++)
        if (comm_includes(comm, deaths_at(i)))
            members[found++] = deaths_at(i);
    return group_new(members, count);
}
