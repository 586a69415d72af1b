// Starting and ending MPI_T, and its handles and categories.
#include "api/tools/tools.h"

#include "api/env/init.h"
#include "api/strings.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/settings.h"

static const struct {
    const char *name, *description;
} categories[CATEGORIES] = {
    [CATEGORY_SETTINGS] = {"settings", "Dunlin's settings. They can be written until MPI starts."},
    [CATEGORY_MESSAGES] = {"messages",
                           "The queues of messages and receives, and the packets that carry them."},
    [CATEGORY_TRANSPORTS] = {"transports", "The bytes that each transport has moved."},
    [CATEGORY_OBJECTS] = {"objects", "The making and freeing of communicators, and errors."},
};

static int users;
static struct map handles[TOOL_HANDLE_KINDS];

status check_tools(void)
{
    return users > 0 ? OK : MPI_T_ERR_NOT_INITIALIZED;
}

status check_index(int index, int count)
{
    TRY(check_tools());
    return index >= 0 && index < count ? OK : MPI_T_ERR_INVALID_INDEX;
}

void *tool_handle_new(enum tool_handle_kind kind, const void *record, size_t bytes)
{
    void *handle = duplicate(record, bytes);
    map_put(&handles[kind], (uintptr_t)handle, handle);
    return handle;
}

status check_tool_handle(enum tool_handle_kind kind, const void *handle)
{
    TRY(check_tools());
    if (map_get(&handles[kind], (uintptr_t)handle))
        return OK;
    return kind == PVAR_SESSION ? MPI_T_ERR_INVALID_SESSION : MPI_T_ERR_INVALID_HANDLE;
}

void tool_handle_free(enum tool_handle_kind kind, void *handle)
{
    free(map_remove(&handles[kind], (uintptr_t)handle));
}

void give_tool_string(const char *string, char *to, int *room)
{
    if (room)
        *room = to && *room > 0 ? give_string(string, to, (size_t)*room) + 1 : (int)strlen(string) + 1;
}

void tools_retain(void)
{
    users++;
}

status api_t_init_thread(int required, int *provided)
{
    if (!thread_level_name(required))
        return MPI_T_ERR_INVALID;
    if (settings_load())
        return MPI_T_ERR_CANNOT_INIT;
    tools_retain();
    *provided = required;
    return OK;
}

status api_t_finalize(void)
{
    TRY(check_tools());
    if (--users > 0)
        return OK;
    events_forget_registrations();
    for (struct map *map = handles; map < handles + TOOL_HANDLE_KINDS; map++) {
        for (size_t i = 0; i < map->capacity; i++)
            free(map->slots[i].value);
        map_clear(map);
    }
    return OK;
}

status api_t_category_get_num(int *num_cat)
{
    *num_cat = CATEGORIES;
    return check_tools();
}

// The categories never change.
status api_t_category_changed(int *update_number)
{
    *update_number = 0;
    return check_tools();
}

status api_t_category_get_index(const char *name, int *cat_index)
{
    TRY(check_tools());
    for (*cat_index = 0; *cat_index < CATEGORIES; ++*cat_index)
        if (strcmp(name, categories[*cat_index].name) == 0)
            return OK;
    return MPI_T_ERR_INVALID_NAME;
}

// Lists as many as there is room for, and returns how many there are.
static int members(enum category (*category_of)(int index), int category, int room, int *indices)
{
    int count = 0;
    for (int index = 0; category_of(index) != CATEGORIES; index++)
        if ((int)category_of(index) == category && count++ < room)
            indices[count - 1] = index;
    return count;
}

static status list_members(enum category (*category_of)(int index), int category, int room, int *indices)
{
    TRY(check_index(category, CATEGORIES));
    if (room > 0 && !indices)
        return MPI_T_ERR_INVALID;
    members(category_of, category, room, indices);
    return OK;
}

status api_t_category_get_info(int cat_index, char *name, int *name_len, char *desc, int *desc_len,
                               int *num_cvars, int *num_pvars, int *num_categories)
{
    TRY(check_index(cat_index, CATEGORIES));
    give_tool_string(categories[cat_index].name, name, name_len);
    give_tool_string(categories[cat_index].description, desc, desc_len);
    GIVE(num_cvars, members(cvar_category, cat_index, 0, NULL));
    GIVE(num_pvars, members(pvar_category, cat_index, 0, NULL));
    GIVE(num_categories, 0);
    return OK;
}

status api_t_category_get_num_events(int cat_index, int *num_events)
{
    TRY(check_index(cat_index, CATEGORIES));
    *num_events = members(event_category, cat_index, 0, NULL);
    return OK;
}

status api_t_category_get_cvars(int cat_index, int len, int *indices)
{
    return list_members(cvar_category, cat_index, len, indices);
}

status api_t_category_get_pvars(int cat_index, int len, int *indices)
{
    return list_members(pvar_category, cat_index, len, indices);
}

status api_t_category_get_events(int cat_index, int len, int *indices)
{
    return list_members(event_category, cat_index, len, indices);
}

status api_t_category_get_categories(int cat_index, UNUSED int len, UNUSED int *indices)
{
    return check_index(cat_index, CATEGORIES);
}
