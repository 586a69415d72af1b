#include "mpirun/plan/hosts.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

enum { NAME_BYTES_MAX = 255 };

status parse_count(const char *text, int low, int *count, const char *things, const char *where)
{
    if (!text_to_int(text, low, RANKS_MAX, count))
        return fail(MPI_ERR_ARG, "%s: \"%.100s\" is not a number of %s from %d to %d", where, text, things,
                    low, RANKS_MAX);
    return OK;
}

// Names that differ by a domain get the same key, and so do all names of this host.
static uint64_t key_of(const char *name, bool is_local)
{
    uint64_t key = 0;
    bool is_address = isdigit((unsigned char)*name);
    for (const char *at = name; !is_local && *at && (is_address || *at != '.'); at++)
        key = hash_mix(key, (uint64_t)tolower((unsigned char)*at));
    return key;
}

struct plan_host *hosts_find(const struct launch_plan *plan, const char *name, bool any_domain)
{
    bool is_local = host_is_local(name);
    struct plan_host *similar = NULL;
    void *found = NULL;
    for (uint64_t key = key_of(name, is_local); (found = map_get(&plan->host_numbers, key)); key++) {
        struct plan_host *host = &plan->hosts[(intptr_t)found - 1];
        if (is_local ? host->is_local : strcasecmp(host->name, name) == 0)
            return host;
        if (any_domain && !similar && host_names_agree(host->name, name))
            similar = host;
    }
    return similar;
}

static struct plan_host *add_new(struct launch_plan *plan, const char *name)
{
    plan->hosts = room_for_one_more(plan->hosts, plan->host_count, sizeof *plan->hosts);
    struct plan_host *host = &plan->hosts[plan->host_count++];
    *host = (struct plan_host){.name = duplicate_string(name), .is_local = host_is_local(name)};
    uint64_t key = key_of(name, host->is_local);
    while (map_get(&plan->host_numbers, key))
        key++;
    map_put(&plan->host_numbers, key, (void *)(intptr_t)plan->host_count);
    return host;
}

// Host and user names reach a remote shell's command line, where a leading dash would make an option.
static bool is_name(const char *name, const char *punctuation)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(punctuation, *at))
            return false;
    return *name && *name != '-' && strlen(name) <= NAME_BYTES_MAX;
}

status hosts_add(const struct reading *to, const char *name, int slots, const char *where)
{
    struct launch_plan *plan = to->plan;
    struct host_list *list = to->list;
    SCOPED char *user = duplicate_string(name);
    char *at_sign = strrchr(user, '@');
    const char *bare = at_sign ? at_sign + 1 : name;
    if (at_sign)
        *at_sign = '\0';
    if ((name != host_own_name() && !is_name(bare, ".-_:%")) || (at_sign && !is_name(user, ".-_@")))
        return fail(MPI_ERR_ARG, "%s: \"%.100s\" is not a host name", where, name);
    if (plan->host_count >= HOSTS_MAX || list->count >= RANKS_MAX)
        return fail(MPI_ERR_ARG, "%s: a job has at most %d hosts and %d ranks", where, HOSTS_MAX, RANKS_MAX);

    struct plan_host *host = hosts_find(plan, bare, false);
    int total = host ? (int)smaller(larger(host->slots, 1) + larger(slots, 1), RANKS_MAX) : slots;
    if (!host)
        host = add_new(plan, bare);
    host->slots = total;
    list->entries = room_for_one_more(list->entries, list->count, sizeof *list->entries);
    list->entries[list->count++] = (struct host_entry){(int)(host - plan->hosts), slots, NULL};
    if (at_sign && !host->user)
        host->user = duplicate_string(user);
    return OK;
}

char *plan_host_format(const struct plan_host *host, int slots)
{
    SCOPED char *login = host->user ? format_string("%s@", host->user) : duplicate_string("");
    return slots ? format_string("%s[%s]:%d", login, host->name, slots)
                 : format_string("%s[%s]:auto", login, host->name);
}
