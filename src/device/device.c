// A program may load its driver at any time, as Python and CUDA's runtime do. The dynamic linker adds each
// new library to the end of a list. So an empty library, the bookmark, is kept last in that list, and while
// nothing follows it, nothing has been loaded. No other library would do: the program might unload it.
#include "device/device.h"

#include "base/install.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <string.h>

const struct memory_kind *const memory_kinds[] = {&cuda_kind, NULL};
const struct memory_kind *_Atomic device_kind;

static void *const raised = (void *)&raised, *const lowered = NULL;
void *const volatile *_Atomic device_alert = &raised;

// Without a bookmark the alert stays raised, and every buffer costs a look at the list.
static void move_bookmark(void)
{
    static void *bookmark;
    static bool is_missing;
    if (is_missing)
        return;
    device_alert = &raised;
    if (bookmark)
        dlclose(bookmark);
    SCOPED char *path = format_string("%s/lib/libdunlin_bookmark.so", install_prefix());
    struct link_map *entry = NULL;
    bookmark = dlopen(path, RTLD_LAZY);
    is_missing = !bookmark || dlinfo(bookmark, RTLD_DI_LINKMAP, &entry) != 0;
    if (!is_missing)
        device_alert = (void *const *)&entry->l_next;
}

static int has_name(struct dl_phdr_info *library, UNUSED size_t bytes, void *start)
{
    return text_after(basename(library->dlpi_name), start) != NULL;
}

static bool find_driver(void)
{
    for (const struct memory_kind *const *kind = memory_kinds; *kind && !device_kind; kind++)
        if (dl_iterate_phdr(has_name, (void *)(*kind)->library) && (*kind)->load() == OK)
            device_kind = *kind;
    return device_kind;
}

// Once a driver is loaded the bookmark stays where it is, since other threads may be reading it.
static void look_for_driver(void)
{
    if (!settings.gpu) {
        device_alert = &lowered;
        return;
    }
    if (!find_driver())
        move_bookmark();
    if (find_driver())
        device_alert = &raised;
}

static bool has_driver(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!device_kind && devices_are_possible()) {
        pthread_mutex_lock(&lock);
        look_for_driver();
        pthread_mutex_unlock(&lock);
    }
    return device_kind;
}

bool device_find(const void *address, struct allocation *found)
{
    return has_driver() && device_kind->find((uintptr_t)address, found) && found->where != ALLOCATED_ON_HOST;
}

bool device_claims(const void *address)
{
    struct allocation found;
    return device_find(address, &found);
}

status memory_kind_survey(const struct memory_kind *kind, char note[KIND_NOTE_BYTES])
{
    if (!settings.gpu)
        return fail(MPI_ERR_OTHER, "the setting gpu is 0");
    TRY(kind->load());
    return kind->survey(true, note);
}

bool memory_kind_works(const char *name)
{
    char note[KIND_NOTE_BYTES];
    for (const struct memory_kind *const *kind = memory_kinds; *kind; kind++)
        if (strcmp(name, (*kind)->name) == 0 || text_is_among(name, (*kind)->narrow_names))
            return memory_kind_survey(*kind, note) == OK;
    return false;
}

const char *memory_kind_in_use(void)
{
    char note[KIND_NOTE_BYTES];
    return has_driver() && device_kind->survey(false, note) == OK ? device_kind->name : NULL;
}
