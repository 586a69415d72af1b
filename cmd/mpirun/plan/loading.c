#include "mpirun/plan/loading.h"

#include "abi/loader/loader.h"
#include "base/memory.h"
#include "base/text.h"

#include <string.h>

#define HOOK "/lib" LOADER_FILE
#define SAVED_HOME "MPI_HOME_BEFORE_DUNLIN"

// The dynamic linker silently skips a longer entry.
enum { AUDIT_ENTRY_MAX = 254 };

// Each item goes first in a list, so that an option of the user's, which comes later, wins.
static const struct list_item {
    const char *variable, *separator; // no separator: the item is the whole value
    const char *item;
    bool is_under_prefix, is_for_shell;
} list_items[] = {
    {"LD_AUDIT", ":", HOOK, .is_under_prefix = true},
    {"GLIBC_TUNABLES", ":", .item = LOADER_TLS_TUNABLE LOADER_TLS_USUAL},
    // Under LD_AUDIT, the cleanup that Valgrind asks of glibc frees memory that malloc never gave.
    {"VALGRIND_OPTS", " ", .item = "--run-libc-freeres=no"},
    {"PATH", ":", "/bin", true, true},
    {"PKG_CONFIG_PATH", ":", "/lib/pkgconfig", true, true},
    {LOADER_USE_VARIABLE, "", "1", false, true}, // last, since it says whether the others have been added
};

// Another installation's hook counts as ours too, and so does a TLS reserve that the hook has enlarged.
static bool is_ours(const char *piece, const char *item)
{
    return strcmp(piece, item) == 0 || strstr(piece, HOOK) ||
           (text_after(piece, LOADER_TLS_TUNABLE "0x") && strlen(piece) == strlen(item));
}

static void change(struct strings *environment, const struct list_item *list, bool undo)
{
    SCOPED char *item = format_string("%s%s", list->is_under_prefix ? install_prefix() : "", list->item);
    const char *old = environment_get(environment, list->variable);
    SCOPED char *copy = duplicate_string(old ? old : "");
    SCOPED_STRINGS pieces = {0};
    if (!undo)
        words_add(&pieces, "%s", item);
    // Only one copy is ours to remove: the prefix may be /usr, which PATH had before.
    const char *use = environment_get(environment, LOADER_USE_VARIABLE);
    bool has_our_copy = !list->is_for_shell || (use && *use);
    for (char *rest = *copy ? copy : NULL, *piece; (piece = strsep(&rest, list->separator));) {
        if (has_our_copy && is_ours(piece, item) && (undo || !list->is_for_shell || piece == copy))
            has_our_copy = false;
        else if (undo || *list->separator)
            words_add(&pieces, "%s", piece);
    }
    SCOPED char *value = words_join(&pieces, *list->separator);
    environment_put(environment, "%s=%s", list->variable, value);
}

// If the user has changed MPI_HOME since, undoing leaves it.
static void change_home(struct strings *environment, bool undo)
{
    const char *home = environment_get(environment, "MPI_HOME"),
               *saved = environment_get(environment, SAVED_HOME);
    const char *users = home && strcmp(home, install_prefix()) == 0 ? saved : home;
    SCOPED char *copy = duplicate_string(users ? users : "");
    environment_put(environment, "MPI_HOME=%s", undo ? copy : install_prefix());
    environment_put(environment, SAVED_HOME "=%s", undo ? "" : copy);
}

static void check_prefix(void)
{
    const char *prefix = install_prefix();
    if (strchr(prefix, ':') || strlen(prefix) + strlen(HOOK) > AUDIT_ENTRY_MAX)
        die("Dunlin is in %s: move it to a path with no colon and at most %zu characters", prefix,
            AUDIT_ENTRY_MAX - strlen(HOOK));
}

void loading_prepare(struct strings *environment)
{
    check_prefix();
    for (size_t i = 0; i < LENGTH(list_items); i++)
        if (!list_items[i].is_for_shell)
            change(environment, &list_items[i], false);
}

struct strings loading_change_shell(struct strings *environment, bool undo)
{
    check_prefix();
    struct strings names = {0};
    words_add_all(&names, (char *[]){"MPI_HOME", SAVED_HOME, NULL});
    change_home(environment, undo);
    for (size_t i = 0; i < LENGTH(list_items); i++) {
        change(environment, &list_items[i], undo);
        words_add(&names, "%s", list_items[i].variable);
    }
    return names;
}
