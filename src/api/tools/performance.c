// Performance variables. They read what the library keeps anyway, so they cost nothing until they are read.
#include "api/env/init.h"
#include "api/tools/tools.h"
#include "datatype/datatype.h"
#include "p2p/p2p.h"
#include "transport/fabric.h"
#include "transport/shm/shm.h"

static uint64_t posted_receives(void)
{
    return (uint64_t)p2p_posted_receives();
}

struct unreceived {
    uint64_t messages, bytes;
};

static bool add_to_unreceived(void *subject, const struct unexpected_summary *message)
{
    struct unreceived *unreceived = subject;
    unreceived->messages++;
    unreceived->bytes += (uint64_t)message->bytes;
    return true;
}

static struct unreceived unreceived(void)
{
    struct unreceived unreceived = {0, 0};
    p2p_each_unexpected(add_to_unreceived, &unreceived);
    return unreceived;
}

static uint64_t unexpected_messages(void)
{
    return unreceived().messages;
}

static uint64_t unexpected_bytes(void)
{
    return unreceived().bytes;
}

static struct traffic all_traffic(void)
{
    struct traffic sum = {0};
    each_worker(worker, workers_in_use) {
        sum.packets_sent += worker->traffic.packets_sent;
        sum.packets_received += worker->traffic.packets_received;
    }
    return sum;
}

static uint64_t packets_sent(void)
{
    return all_traffic().packets_sent;
}

static uint64_t packets_received(void)
{
    return all_traffic().packets_received;
}

static uint64_t inbox_records(void)
{
    uint64_t sum = 0;
    each_worker(worker, workers_in_use)
        sum += shm_inbox_records(worker->endpoint);
    return sum;
}

#define LEVEL(name, description)                                                                             \
    {                                                                                                        \
#name, description, CATEGORY_MESSAGES, MPI_T_PVAR_CLASS_LEVEL, name, 0                               \
    }
#define PACKETS(way)                                                                                         \
    {                                                                                                        \
        "packets_" #way, "Packets " #way " over all transports.", CATEGORY_MESSAGES,                         \
            MPI_T_PVAR_CLASS_COUNTER, packets_##way, 0                                                       \
    }
#define BYTES(name, kind, way)                                                                               \
    {                                                                                                        \
#name "_bytes_" #way, "Bytes of headers and data " #way " over " #name ".", CATEGORY_TRANSPORTS,     \
            MPI_T_PVAR_CLASS_AGGREGATE, NULL, offsetof(struct endpoint, bytes[kind].way)                     \
    }

// A total, unlike a level, can be started, stopped, written and reset.
static const struct variable {
    const char *name, *description;
    enum category category;
    int class;
    uint64_t (*measure)(void); // or NULL, if there is a counter
    size_t counter;            // where it lies in each worker's endpoint
} variables[] = {
    LEVEL(posted_receives, "Receives that wait for a message."),
    LEVEL(unexpected_messages, "Messages that wait for a receive."),
    LEVEL(unexpected_bytes, "The size of the messages that wait for a receive."),
    PACKETS(sent),
    PACKETS(received),
    BYTES(shm, TRANSPORT_SHM, sent),
    BYTES(shm, TRANSPORT_SHM, received),
    BYTES(tcp, TRANSPORT_TCP, sent),
    BYTES(tcp, TRANSPORT_TCP, received),
    BYTES(ucx, TRANSPORT_UCX, sent),
    BYTES(ucx, TRANSPORT_UCX, received),
    BYTES(ofi, TRANSPORT_OFI, sent),
    BYTES(ofi, TRANSPORT_OFI, received),
    {"shm_inbox_records", "Records from ranks of the host that have no ring of their own.",
     CATEGORY_TRANSPORTS, MPI_T_PVAR_CLASS_COUNTER, inbox_records, 0},
};
enum { VARIABLES = LENGTH(variables) };

static bool is_total(const struct variable *variable)
{
    return variable->class != MPI_T_PVAR_CLASS_LEVEL;
}

static uint64_t read_variable(const struct variable *variable)
{
    if (!library_has_started())
        return 0;
    if (variable->measure)
        return variable->measure();
    uint64_t sum = 0;
    each_worker(worker, workers_in_use)
        sum += *(const uint64_t *)(const void *)((const char *)worker->endpoint + variable->counter);
    return sum;
}

// A session is the head of a list of these.
struct pvar_handle {
    struct list link;
    const void *session;
    const struct variable *variable;
    bool running;
    uint64_t value, total_then; // the handle's value and the library's total, when either was last set
};

enum category pvar_category(int index)
{
    return index < VARIABLES ? variables[index].category : CATEGORIES;
}

status api_t_pvar_get_num(int *num_pvar)
{
    *num_pvar = VARIABLES;
    return check_tools();
}

status api_t_pvar_get_index(const char *name, int var_class, int *pvar_index)
{
    TRY(check_tools());
    for (*pvar_index = 0; *pvar_index < VARIABLES; ++*pvar_index)
        if (strcmp(name, variables[*pvar_index].name) == 0 && var_class == variables[*pvar_index].class)
            return OK;
    return MPI_T_ERR_INVALID_NAME;
}

status api_t_pvar_get_info(int pvar_index, char *name, int *name_len, int *verbosity, int *var_class,
                           struct datatype **datatype, void **enumtype, char *desc, int *desc_len, int *bind,
                           bool *readonly, bool *continuous, bool *atomic)
{
    TRY(check_index(pvar_index, VARIABLES));
    const struct variable *variable = &variables[pvar_index];
    give_tool_string(variable->name, name, name_len);
    give_tool_string(variable->description, desc, desc_len);
    GIVE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    GIVE(var_class, variable->class);
    GIVE(datatype, &builtin_types[TYPE_UNSIGNED_LONG_LONG]);
    GIVE(enumtype, NULL);
    GIVE(bind, MPI_T_BIND_NO_OBJECT);
    GIVE(readonly, !is_total(variable));
    GIVE(continuous, !is_total(variable));
    GIVE(atomic, is_total(variable));
    return OK;
}

status api_t_pvar_session_create(void **pe_session)
{
    TRY(check_tools());
    *pe_session = tool_handle_new(PVAR_SESSION, &(struct list){NULL, NULL}, sizeof(struct list));
    list_init(*pe_session);
    return OK;
}

status api_t_pvar_session_free(void **pe_session)
{
    TRY(check_tool_handle(PVAR_SESSION, *pe_session));
    struct list *handles = *pe_session;
    list_each_safely(link, handles)
        tool_handle_free(PVAR_HANDLE, container_of(link, struct pvar_handle, link));
    tool_handle_free(PVAR_SESSION, handles);
    *pe_session = NULL;
    return OK;
}

status api_t_pvar_handle_alloc(void *pe_session, int pvar_index, UNUSED void *obj_handle, void **handle,
                               int *count)
{
    TRY(check_tool_handle(PVAR_SESSION, pe_session));
    TRY(check_index(pvar_index, VARIABLES));
    struct pvar_handle *made = tool_handle_new(
        PVAR_HANDLE, &(struct pvar_handle){.session = pe_session, .variable = &variables[pvar_index]},
        sizeof *made);
    list_append(pe_session, &made->link);
    *handle = made;
    *count = 1;
    return OK;
}

static status check_handle(const void *session, const struct pvar_handle *handle)
{
    TRY(check_tool_handle(PVAR_SESSION, session));
    TRY(check_tool_handle(PVAR_HANDLE, handle));
    return handle->session == session ? OK : MPI_T_ERR_INVALID_HANDLE;
}

status api_t_pvar_handle_free(void *pe_session, void **handle)
{
    TRY(check_handle(pe_session, *handle));
    list_remove(&((struct pvar_handle *)*handle)->link);
    tool_handle_free(PVAR_HANDLE, *handle);
    *handle = NULL;
    return OK;
}

static uint64_t value_of(const struct pvar_handle *handle)
{
    if (!is_total(handle->variable))
        return library_has_started() ? read_variable(handle->variable) : 0;
    return handle->value + (handle->running ? read_variable(handle->variable) - handle->total_then : 0);
}

static void set_value(struct pvar_handle *handle, uint64_t value)
{
    handle->value = value;
    handle->total_then = read_variable(handle->variable);
}

enum pvar_action { START, STOP, RESET };

static status act_on(struct pvar_handle *handle, enum pvar_action action)
{
    if (!is_total(handle->variable))
        return action == RESET ? MPI_T_ERR_PVAR_NO_WRITE : MPI_T_ERR_PVAR_NO_STARTSTOP;
    set_value(handle, action == RESET ? 0 : value_of(handle));
    if (action != RESET)
        handle->running = action == START;
    return OK;
}

static status act(struct list *session, struct pvar_handle *handle, enum pvar_action action)
{
    if (handle != ALL_PVAR_HANDLES) {
        TRY(check_handle(session, handle));
        return act_on(handle, action);
    }
    TRY(check_tool_handle(PVAR_SESSION, session));
    list_each(link, session)
        act_on(container_of(link, struct pvar_handle, link), action);
    return OK;
}

status api_t_pvar_start(void *pe_session, void *handle)
{
    return act(pe_session, handle, START);
}

status api_t_pvar_stop(void *pe_session, void *handle)
{
    return act(pe_session, handle, STOP);
}

status api_t_pvar_reset(void *pe_session, void *handle)
{
    return act(pe_session, handle, RESET);
}

status api_t_pvar_read(void *pe_session, void *handle, void *buf)
{
    TRY(check_handle(pe_session, handle));
    if (!buf)
        return MPI_T_ERR_INVALID;
    *(unsigned long long *)buf = value_of(handle);
    return OK;
}

status api_t_pvar_readreset(void *pe_session, void *handle, void *buf)
{
    TRY(api_t_pvar_read(pe_session, handle, buf));
    return act_on(handle, RESET);
}

status api_t_pvar_write(void *pe_session, void *handle, const void *buf)
{
    TRY(check_handle(pe_session, handle));
    if (!buf)
        return MPI_T_ERR_INVALID;
    TRY(act_on(handle, RESET));
    set_value(handle, *(const unsigned long long *)buf);
    return OK;
}
