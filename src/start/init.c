// Starting the layers, and the world model: MPI_Init and MPI_Finalize.
#include "api/env/init.h"
#include "api/calls.h"
#include "api/comm/processes.h"
#include "api/entry.h"
#include "api/env/abi.h"
#include "base/settings.h"
#include "boot/late.h"
#include "check/announce.h"
#include "check/install.h"
#include "coll/check/check.h"
#include "coll/coll.h"
#include "comm/attribute.h"
#include "comm/create.h"
#include "dynamic/port.h"
#include "dynamic/recovery/recovery.h"
#include "engine/blocked.h"
#include "engine/job_barrier.h"
#include "engine/python.h"
#include "p2p/channel.h"
#include "p2p/interrupt.h"
#include "p2p/p2p.h"
#include "p2p/workers.h"
#include "rma/target.h"
#include "start/finalize_check.h"
#include "start/late.h"
#include "start/library.h"
#include "transport/fabric.h"

static int users; // the world model, and the sessions that are open

static void on_peer_failed(struct peer *peer)
{
    p2p_on_peer_failed(peer);
    target_on_peer_failed(peer);
}

static const struct receiver receiver = {.handlers = {[PACKET_EAGER] = on_eager,
                                                      [PACKET_RTS] = on_rts,
                                                      [PACKET_CTS] = on_cts,
                                                      [PACKET_FIN] = on_fin,
                                                      [PACKET_DATA] = on_data,
                                                      [PACKET_CONTROL] = on_control,
                                                      [PACKET_COLLECTIVE] = check_on_packet,
                                                      [PACKET_PORT] = port_on_packet,
                                                      [PACKET_RMA] = target_on_packet,
                                                      [PACKET_CHECK] = announcement_on_packet,
                                                      [PACKET_RECOVERY] = recovery_on_packet},
                                         .peer_failed = on_peer_failed};

static status start_layers(int thread_level)
{
    TRY(settings_load());
    unset_handlers_follow = abi_identity.following;
    TRY(boot_start());
    TRY(engine_start());
    int worker_limit = thread_level == MPI_THREAD_MULTIPLE ? workers_worth_having() : 1;
    objects_are_shared = worker_limit > 1;
    TRY(fabric_prepare(worker_limit, &receiver));
    TRY(boot_is_provisional() ? late_start_begin() : fabric_open());
    p2p_start();
    python_start();
    comms_start();
    signatures_start();
    recovery_start();
    info_describe_process(&info_env);
    note_main_thread(MPI_THREAD_SINGLE);
    return stand_ins_install();
}

status library_open(int thread_level)
{
    static status failure; // the layers cannot be started twice
    if (!failure && !library_has_started())
        failure = start_layers(thread_level);
    TRY(failure);
    if (thread_level == MPI_THREAD_MULTIPLE)
        blocked_context.threads_may_call = true;
    if (users++ == 0)
        gate_set_in_use(true);
    return OK;
}

void library_close(bool has_passed_barrier)
{
    // Only the last user flushes: before that, pending sends may be another session's and depend on later
    // calls.
    if (users == 1)
        p2p_flush();
    fabric_linger_at_exit(!has_passed_barrier);
    if (--users == 0)
        gate_set_in_use(false);
}

// Programs rely on MPI_Init waiting for every rank, as it does in Open MPI and MPICH.
static status await_job(void)
{
    boot_require_all_ranks();
    TRY(fabric_await_network());
    boot_barrier_begin();
    job_barrier_wait_at_start("until every rank has called it");
    return OK;
}

status api_init_thread(UNUSED int *argc, UNUSED char ***argv, int required, int *provided)
{
    if (world_stage != WORLD_UNUSED)
        return fail(MPI_ERR_OTHER, "MPI has already been %s, and only MPI sessions can start it again",
                    world_stage == WORLD_IN_USE ? "initialised" : "finalized");
    if (!thread_level_name(required))
        return fail(MPI_ERR_ARG, "%d is not a level of thread support", required);
    TRY(library_open(required));
    TRY(await_job());
    if (settings.explain && job.rank == 0 && job.size > 1)
        coll_explain(&comm_world, stderr);
    *provided = required;
    note_main_thread(required);
    info_set(&info_env, "thread_level", thread_level_name(required));
    world_stage = WORLD_IN_USE;
    return connect_to_parent();
}

status api_init(int *argc, char ***argv)
{
    TRY(settings_load());
    return api_init_thread(argc, argv, thread_level_in_settings(), &(int){0});
}

// A rank keeps serving its peers until all of them have sent everything.
static status drain_job(void)
{
    p2p_flush();
    boot_barrier_begin();
    p2p_expect_everyone(true);
    job_barrier_wait("until every rank has called it");
    p2p_expect_everyone(false);
    return coll_check_at_finalize(users == 1);
}

status api_finalize(void)
{
    if (world_stage == WORLD_UNUSED)
        return fail(MPI_ERR_OTHER, "MPI_Init has not been called");
    if (world_stage == WORLD_FINALIZED)
        return api_refuse_closed();
    status self_result = attributes_delete_all(&comm_self.object, &comm_self.attributes);
    status world_result = attributes_delete_all(&comm_world.object, &comm_world.attributes);
    status job_result = drain_job();
    status result = self_result ? self_result : world_result ? world_result : job_result;
    // Unfinished work is not reported if an open session may own it, or if it only follows from a failure.
    if (!result && users == 1 && !settings.check && !p2p_interruptions)
        finalize_check();
    world_stage = WORLD_FINALIZED;
    library_close(true);
    return raise_through(default_error_owner->errhandler, OBJECT_COMM, result);
}

status api_initialized(bool *flag)
{
    *flag = world_stage != WORLD_UNUSED;
    return OK;
}

status api_finalized(bool *flag)
{
    *flag = world_stage == WORLD_FINALIZED;
    return OK;
}
