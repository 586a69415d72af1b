// Events. They come only from calls that are slow anyway, in the thread that makes the call.
#include "api/tools/tools.h"
#include "base/clock.h"
#include "base/list.h"
#include "comm/info.h"
#include "datatype/datatype.h"
#include "engine/blocked.h"
#include "engine/engine.h"

enum { ELEMENTS = 2, SOURCES = 1 };

static const struct {
    const char *name, *description;
} events[EVENTS] = {
    [EVENT_COMM_CREATED] =
        {"comm_created", "The program made a communicator. Data: this process's rank in it, and its size."},
    [EVENT_COMM_FREED] = {"comm_freed",
                          "The program freed a communicator. Data: this process's rank in it, and its size."},
    [EVENT_ERROR_RAISED] =
        {"error_raised", "A call failed. Data: the error's class and code, in the standard ABI's numbers."},
};

static const int safeties[] = {MPI_T_CB_REQUIRE_NONE, MPI_T_CB_REQUIRE_MPI_RESTRICTED,
                               MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE};
enum { SAFETIES = LENGTH(safeties) };

struct event_instance {
    int data[ELEMENTS];
    int64_t time;
};

struct registration {
    struct list link;
    enum event event;
    struct registered_callback {
        struct event_callback callback;
        intptr_t user_data;
    } callbacks[SAFETIES];
    struct event_dropped_callback on_dropped;
    int64_t dropped;
    int deliveries; // callbacks under way; the last to end finishes freeing
    bool freed;
    struct event_free_callback on_free;
    intptr_t free_data;
};
static struct list registrations = EMPTY_LIST(registrations);

enum category event_category(int index)
{
    return index < EVENTS ? CATEGORY_OBJECTS : CATEGORIES;
}

void events_forget_registrations(void)
{
    list_init(&registrations);
}

static int required_safety(void)
{
    return blocked_context.threads_may_call ? MPI_T_CB_REQUIRE_THREAD_SAFE : MPI_T_CB_REQUIRE_NONE;
}

static void report_dropped(struct registration *registration, intptr_t user_data)
{
    int64_t count = registration->dropped;
    struct event_dropped_callback handler = registration->on_dropped;
    registration->dropped = 0;
    if (count > 0 && handler.function)
        handler.invoke(handler.function, count, registration, 0, required_safety(), user_data);
}

static void finish_freeing(struct registration *registration)
{
    list_remove(&registration->link);
    report_dropped(registration, registration->free_data);
    struct event_free_callback on_free = registration->on_free;
    if (on_free.function)
        on_free.invoke(on_free.function, registration, required_safety(), registration->free_data);
    tool_handle_free(EVENT_REGISTRATION, registration);
}

// Calls the least restricted callback that is safe enough. With none, the event is dropped.
static void deliver(struct registration *registration, struct event_instance *instance)
{
    bool any = false;
    for (int i = 0; i < SAFETIES; i++) {
        struct registered_callback entry = registration->callbacks[i];
        any |= entry.callback.function != NULL;
        if (entry.callback.function && safeties[i] >= required_safety()) {
            report_dropped(registration, entry.user_data);
            entry.callback.invoke(entry.callback.function, instance, registration, required_safety(),
                                  entry.user_data);
            return;
        }
    }
    registration->dropped += any;
}

// Callbacks may free registrations, so the loop in event_raise holds the current one.
static struct registration *hold(struct list *link)
{
    if (link == &registrations)
        return NULL;
    struct registration *registration = container_of(link, struct registration, link);
    registration->deliveries++;
    return registration;
}

void event_raise(enum event event, int first, int second)
{
    if (list_is_empty(&registrations))
        return;
    struct event_instance instance = {{first, second}, clock_now()};
    tools_retain(); // a callback, or another thread meanwhile, may call MPI_T_finalize
    for (struct registration *next = NULL, *each = hold(registrations.next); each; each = next) {
        if (each->event == event && !each->freed)
            deliver(each, &instance);
        next = hold(each->link.next);
        if (--each->deliveries == 0 && each->freed)
            finish_freeing(each);
    }
    api_t_finalize();
}

// ---- Inquiries

status api_t_source_get_num(int *num_sources)
{
    *num_sources = SOURCES;
    return check_tools();
}

status api_t_source_get_info(int source_index, char *name, int *name_len, char *desc, int *desc_len,
                             int *ordering, int64_t *ticks_per_second, int64_t *max_ticks, struct info **info)
{
    TRY(check_index(source_index, SOURCES));
    give_tool_string("dunlin", name, name_len);
    give_tool_string("The library's calls, timed by the clock of MPI_Wtime.", desc, desc_len);
    GIVE(ordering, MPI_T_SOURCE_UNORDERED);
    GIVE(ticks_per_second, SECOND);
    GIVE(max_ticks, INT64_MAX);
    GIVE(info, info_new());
    return OK;
}

status api_t_source_get_timestamp(int source_index, int64_t *timestamp)
{
    *timestamp = clock_now();
    return check_index(source_index, SOURCES);
}

status api_t_event_get_num(int *num_events)
{
    *num_events = EVENTS;
    return check_tools();
}

status api_t_event_get_index(const char *name, int *event_index)
{
    TRY(check_tools());
    for (*event_index = 0; *event_index < EVENTS; ++*event_index)
        if (strcmp(name, events[*event_index].name) == 0)
            return OK;
    return MPI_T_ERR_INVALID_NAME;
}

status api_t_event_get_info(int event_index, char *name, int *name_len, int *verbosity,
                            struct datatypes array_of_datatypes, struct numbers array_of_displacements,
                            int *num_elements, void **enumtype, struct info **info, char *desc, int *desc_len,
                            int *bind)
{
    TRY(check_index(event_index, EVENTS));
    give_tool_string(events[event_index].name, name, name_len);
    give_tool_string(events[event_index].description, desc, desc_len);
    for (int i = 0; num_elements && i < smaller(*num_elements, ELEMENTS); i++) {
        if (array_of_datatypes.at)
            datatypes_set(array_of_datatypes, i, &builtin_types[TYPE_INT]);
        if (array_of_displacements.at)
            numbers_set(array_of_displacements, i, i * (int64_t)sizeof(int));
    }
    GIVE(num_elements, ELEMENTS);
    GIVE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    GIVE(enumtype, NULL);
    GIVE(info, info_new());
    GIVE(bind, MPI_T_BIND_NO_OBJECT);
    return OK;
}

// ---- Registrations. No hint applies to them.

status api_t_event_handle_alloc(int event_index, UNUSED void *obj_handle, UNUSED struct info *info,
                                void **event_registration)
{
    TRY(check_index(event_index, EVENTS));
    struct registration *made =
        tool_handle_new(EVENT_REGISTRATION, &(struct registration){.event = event_index}, sizeof *made);
    list_append(&registrations, &made->link);
    *event_registration = made;
    return OK;
}

static status check_registration(const struct registration *registration)
{
    TRY(check_tool_handle(EVENT_REGISTRATION, registration));
    return registration->freed ? MPI_T_ERR_INVALID_HANDLE : OK;
}

status api_t_event_handle_free(void *event_registration, intptr_t user_data,
                               struct event_free_callback free_cb_function)
{
    struct registration *registration = event_registration;
    TRY(check_registration(registration));
    registration->freed = true;
    registration->on_free = free_cb_function;
    registration->free_data = user_data;
    if (registration->deliveries == 0)
        finish_freeing(registration);
    return OK;
}

status api_t_event_register_callback(void *event_registration, int cb_safety, UNUSED struct info *info,
                                     intptr_t user_data, struct event_callback event_cb_function)
{
    struct registration *registration = event_registration;
    TRY(check_registration(registration));
    for (int i = 0; i < SAFETIES; i++) {
        if (safeties[i] == cb_safety) {
            registration->callbacks[i] = (struct registered_callback){event_cb_function, user_data};
            return OK;
        }
    }
    return MPI_T_ERR_INVALID;
}

status api_t_event_set_dropped_handler(void *event_registration,
                                       struct event_dropped_callback dropped_cb_function)
{
    TRY(check_registration(event_registration));
    ((struct registration *)event_registration)->on_dropped = dropped_cb_function;
    return OK;
}

status api_t_event_handle_set_info(void *event_registration, UNUSED struct info *info)
{
    return check_registration(event_registration);
}

status api_t_event_handle_get_info(void *event_registration, struct info **info_used)
{
    TRY(check_registration(event_registration));
    *info_used = info_new();
    return OK;
}

status api_t_event_callback_set_info(void *event_registration, UNUSED int cb_safety, struct info *info)
{
    return api_t_event_handle_set_info(event_registration, info);
}

status api_t_event_callback_get_info(void *event_registration, UNUSED int cb_safety, struct info **info_used)
{
    return api_t_event_handle_get_info(event_registration, info_used);
}

// ---- Inside a callback

static status read_instance(const void *instance, size_t offset, size_t bytes, void *to)
{
    TRY(check_tools());
    if (!instance || !to)
        return instance ? MPI_T_ERR_INVALID : MPI_T_ERR_INVALID_HANDLE;
    memcpy(to, (const char *)instance + offset, bytes);
    return OK;
}

status api_t_event_read(void *event_instance, int element_index, void *buffer)
{
    TRY(check_index(element_index, ELEMENTS));
    return read_instance(event_instance, (size_t)element_index * sizeof(int), sizeof(int), buffer);
}

status api_t_event_copy(void *event_instance, void *buffer)
{
    return read_instance(event_instance, 0, ELEMENTS * sizeof(int), buffer);
}

status api_t_event_get_timestamp(void *event_instance, int64_t *event_timestamp)
{
    return read_instance(event_instance, offsetof(struct event_instance, time), sizeof(int64_t),
                         event_timestamp);
}

status api_t_event_get_source(void *event_instance, int *source_index)
{
    TRY(check_tools());
    *source_index = 0;
    return event_instance ? OK : MPI_T_ERR_INVALID_HANDLE;
}
