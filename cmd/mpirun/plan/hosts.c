#include "mpirun/plan/hosts.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <ifaddrs.h>
#include <string.h>
#include <sys/utsname.h>

enum { NAME_BYTES_MAX = 255 };

status parse_count(const char *text, int low, int *count, const char *things, const char *where)
{
    if (!text_to_int(text, low, RANKS_MAX, count))
        return fail(MPI_ERR_ARG, "%s: \"%.100s\" is not a number of %s from %d to %d", where, text, things,
                    low, RANKS_MAX);
    return OK;
}

static const char *own_name(void)
{
    static struct utsname system;
    if (!*system.nodename)
        uname(&system);
    return system.nodename;
}

static bool is_own_address(int family, const void *address)
{
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces))
        return false;
    bool found = false;
    for (const struct ifaddrs *each = interfaces; each && !found; each = each->ifa_next) {
        const void *own = each->ifa_addr;
        if (!own || each->ifa_addr->sa_family != family)
            continue;
        found = family == AF_INET ? memcmp(&((const struct sockaddr_in *)own)->sin_addr, address, 4) == 0
                                  : memcmp(&((const struct sockaddr_in6 *)own)->sin6_addr, address, 16) == 0;
    }
    freeifaddrs(interfaces);
    return found;
}

static bool is_short_form(const char *name, const char *full)
{
    size_t length = strlen(name);
    return strncasecmp(name, full, length) == 0 && (!full[length] || full[length] == '.');
}

bool host_names_agree(const char *a, const char *b)
{
    return is_short_form(a, b) || is_short_form(b, a);
}

static bool is_local(const char *name)
{
    unsigned char address[16];
    if (inet_pton(AF_INET, name, address) == 1)
        return address[0] == 127 || is_own_address(AF_INET, address);
    if (inet_pton(AF_INET6, name, address) == 1)
        return is_own_address(AF_INET6, address);
    return is_short_form("localhost", name) || host_names_agree(name, own_name());
}

// Every name of this host is the one host.
static int find_or_add(struct plan *plan, const char *name)
{
    bool local = is_local(name);
    uint64_t key = 0;
    for (const char *at = name; *at && !local; at++)
        key = hash_mix(key, (uint64_t)tolower((unsigned char)*at));
    for (void *found; (found = map_get(&plan->host_numbers, key)); key++) {
        int host = (int)(intptr_t)found - 1;
        if (local ? plan->hosts[host].is_local : strcasecmp(plan->hosts[host].name, name) == 0)
            return host;
    }
    plan->hosts = room_for_one_more(plan->hosts, plan->host_count, sizeof *plan->hosts);
    plan->hosts[plan->host_count] =
        (struct plan_host){.name = duplicate_string(name), .is_local = local, .slots = -1};
    map_put(&plan->host_numbers, key, (void *)(intptr_t)(plan->host_count + 1));
    return plan->host_count++;
}

// These reach a remote shell's command line, where a leading dash would make an option.
static bool is_name(const char *name, const char *punctuation)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(punctuation, *at))
            return false;
    return *name && *name != '-' && strlen(name) <= NAME_BYTES_MAX;
}

static void append(struct host_list *list, int host, int slots)
{
    list->entries = room_for_one_more(list->entries, list->count, sizeof *list->entries);
    list->entries[list->count++] = (struct host_entry){host, slots, NULL};
}

static status add_relative(const struct plan *plan, struct host_list *list, const char *name, int slots,
                           const char *where)
{
    int host = 0;
    if (!text_to_int(name + 2, 0, plan->host_count - 1, &host))
        return fail(MPI_ERR_ARG, "%s: %.100s is not among the %d hosts of the hostfile or allocation", where,
                    name, plan->host_count);
    append(list, host, slots);
    return OK;
}

status hosts_add(struct plan *plan, struct host_list *list, const char *name, int slots, const char *where)
{
    if (strncasecmp(name, "+n", 2) == 0)
        return add_relative(plan, list, name, slots, where);
    SCOPED char *user = duplicate_string(name);
    char *at_sign = strrchr(user, '@');
    const char *bare = at_sign ? at_sign + 1 : name;
    if (at_sign)
        *at_sign = '\0';
    if (!is_name(bare, ".-_:%") || (at_sign && !is_name(user, ".-_@")))
        return fail(MPI_ERR_ARG, "%s: \"%.100s\" is not a host name", where, name);
    if (plan->host_count >= HOSTS_MAX || list->count >= RANKS_MAX)
        return fail(MPI_ERR_ARG, "%s: a job has at most %d hosts and %d ranks", where, HOSTS_MAX, RANKS_MAX);

    append(list, find_or_add(plan, bare), slots);
    struct plan_host *host = &plan->hosts[list->entries[list->count - 1].host];
    host->slots =
        host->slots < 0 ? slots : (int)smaller(larger(host->slots, 1) + larger(slots, 1), RANKS_MAX);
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

void hosts_add_local(struct plan *plan, struct host_list *list)
{
    int host = find_or_add(plan, own_name());
    plan->hosts[host].is_local = true;
    plan->hosts[host].slots = (int)larger(plan->hosts[host].slots, 0);
    append(list, host, 0);
}
