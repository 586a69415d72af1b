// What the parts of the tool interface, MPI_T, share. Its calls return bare codes, and run no error handler.
#pragma once

#include "api/calls.h"

status check_tools(void);

// Also fails unless the interface is initialised.
status check_index(int index, int count);

enum tool_handle_kind { CVAR_HANDLE, PVAR_SESSION, PVAR_HANDLE, EVENT_REGISTRATION, TOOL_HANDLE_KINDS };

// A handle is the address of its record. The last MPI_T_finalize frees those that remain.
void *tool_handle_new(enum tool_handle_kind kind, const void *record, size_t bytes);
status check_tool_handle(enum tool_handle_kind kind, const void *handle);
void tool_handle_free(enum tool_handle_kind kind, void *handle);

// The results of the get_info calls are all optional.
void give_tool_string(const char *string, char *to, int *room);
#define GIVE(pointer, value) ((pointer) ? (void)(*(pointer) = (value)) : (void)0)

// All control variables are in CATEGORY_SETTINGS.
enum category { CATEGORY_SETTINGS, CATEGORY_MESSAGES, CATEGORY_TRANSPORTS, CATEGORY_OBJECTS, CATEGORIES };

// The category of the variable or event with this index, or CATEGORIES past the last one.
enum category cvar_category(int index);
enum category pvar_category(int index);
enum category event_category(int index);

enum event { EVENT_COMM_CREATED, EVENT_COMM_FREED, EVENT_ERROR_RAISED, EVENTS };

// Runs the tools' callbacks. Every event's data is two integers.
void event_raise(enum event event, int first, int second);

// Counts as one more MPI_T_init_thread, until api_t_finalize.
void tools_retain(void);

// For the last MPI_T_finalize.
void events_forget_registrations(void);
