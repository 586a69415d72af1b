// Loads and configures UCX, and opens its context and one worker.
#pragma once

#include "base/library.h"
#include "transport/netmod/netmod.h"

#include <ucp/api/ucp.h>
#include <ucs/config/global_opts.h>
#include <ucs/debug/log_def.h>

#define UCP_FUNCTIONS(F)                                                                                     \
    F(ucs_status_string)                                                                                     \
    F(ucs_global_opts_set_value)                                                                             \
    F(ucs_log_push_handler)                                                                                  \
    F(ucs_log_pop_handler)                                                                                   \
    F(ucp_config_read)                                                                                       \
    F(ucp_config_modify)                                                                                     \
    F(ucp_config_release)                                                                                    \
    F(ucp_init_version)                                                                                      \
    F(ucp_context_query)                                                                                     \
    F(ucp_context_print_info)                                                                                \
    F(ucp_cleanup)                                                                                           \
    F(ucp_worker_create)                                                                                     \
    F(ucp_worker_query)                                                                                      \
    F(ucp_worker_release_address)                                                                            \
    F(ucp_worker_set_am_recv_handler)                                                                        \
    F(ucp_worker_get_efd)                                                                                    \
    F(ucp_worker_progress)                                                                                   \
    F(ucp_worker_arm)                                                                                        \
    F(ucp_worker_destroy)                                                                                    \
    F(ucp_ep_create)                                                                                         \
    F(ucp_ep_close_nbx)                                                                                      \
    F(ucp_am_send_nbx)                                                                                       \
    F(ucp_tag_send_nbx)                                                                                      \
    F(ucp_tag_recv_nbx)                                                                                      \
    F(ucp_mem_map)                                                                                           \
    F(ucp_mem_unmap)                                                                                         \
    F(ucp_rkey_pack)                                                                                         \
    F(ucp_rkey_buffer_release)                                                                               \
    F(ucp_ep_rkey_unpack)                                                                                    \
    F(ucp_rkey_destroy)                                                                                      \
    F(ucp_get_nbx)                                                                                           \
    F(ucp_put_nbx)                                                                                           \
    F(ucp_ep_flush_nbx)                                                                                      \
    F(ucp_request_check_status)                                                                              \
    F(ucp_request_cancel)                                                                                    \
    F(ucp_request_free)

struct ucp_functions {
    UCP_FUNCTIONS(LIBRARY_POINTER)
};
INTERNAL struct ucp_functions ucx;

enum { MESSAGE_ID = 1 }; // of every active message

// An adapter reads and writes this much in place. UCX copies less through buffers of its own.
enum { REGISTERED_BYTES_MIN = 4 << 10 };

struct ucx_context {
    ucp_context_h handle;
    ucp_worker_h worker;
    int descriptor; // of the worker
    char devices[NOTE_BYTES / 2];
    bool has_adapter, uses_tcp, uses_connections, uses_datagrams, takes_cuda_memory;
    bool stripes_gets, buffers_sends;
    bool has_unsafe_gets;    // under its default protocols
    bool has_unsafe_replies; // to wire-up requests: see request_wire_up
};
INTERNAL struct ucx_context ucx_context;

// Fills in the note and the address. After a failure too, context_close releases what was opened.
status context_open(bool insisted, bool host_has_adapter, ucp_am_recv_callback_t on_message,
                    struct opened_network *opened);
void context_close(void);

// Failures that name the user's choice of devices and transports. `result` is what a UCX call returned.
status context_refusal(const char *what);
status context_check(ucs_status_t result, const char *call);
