// How people write hosts: lists, hostfiles and rankfiles.
#include "base/memory.h"
#include "base/text.h"
#include "mpirun/plan/hosts.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

// Cuts "name:4" or "[address]:4" after the name, and returns the rest. A bare IPv6 address stays whole.
static char *split_name(char *name)
{
    char *bracket = strchr(name, ']'), *user_end = strrchr(name, '@');
    char *bare = user_end ? user_end + 1 : name;
    if (*bare == '[' && bracket && bracket > bare && (!bracket[1] || bracket[1] == ':')) {
        memmove(bare, bare + 1, (size_t)(bracket - bare - 1));
        bracket[-1] = '\0';
        return bracket[1] ? bracket + 2 : NULL;
    }
    SCOPED char *address = duplicate_string(bare);
    address[strcspn(address, "%")] = '\0';
    unsigned char ignored[16];
    char *rest = name;
    if (inet_pton(AF_INET6, address, ignored) == 1)
        return NULL;
    strsep(&rest, ":");
    return rest;
}

status hosts_read_names(struct plan *plan, struct host_list *list, const char *names)
{
    SCOPED_STRINGS items = text_split(names, ", \t\n");
    if (items.count == 0)
        return fail(MPI_ERR_ARG, "--host: no host is named");
    for (int i = 0; i < items.count; i++) {
        char *name = items.items[i];
        const char *count = split_name(name);
        int slots = count ? 0 : 1;
        if (count && !text_is_among(count, "[*] auto"))
            TRY(parse_count(count, 1, &slots, "slots", "--host"));
        TRY(hosts_add(plan, list, name, slots, "--host"));
    }
    return OK;
}

// Turns "slots = 4" and "host : 4" into "slots=4" and "host:4".
static void close_up(char *line, const char *signs)
{
    char *to = line;
    for (const char *from = line; *from; from++) {
        const char *next = from + strspn(from, " \t");
        if (next == from)
            *to++ = *from;
        else if (*next && !strchr(signs, *next) && to > line && !strchr(signs, to[-1]))
            *to++ = ' ';
        from = next == from ? from : next - 1;
    }
    *to = '\0';
}

struct host_line {
    int slots, max_slots; // -1: not given
    const char *user;
};

static status read_field(struct host_line *host, char *field, const char *where)
{
    char *value = field;
    const char *key = strchr(field, '=') ? strsep(&value, "=") : "slots";
    if (text_is_among(key, "slots slot count cpu cpus") &&
        (value != field || isdigit((unsigned char)*value))) {
        if (host->slots >= 0)
            return fail(MPI_ERR_ARG, "%s: the slots are given twice", where);
        return parse_count(value, 0, &host->slots, "slots", where);
    }
    if (text_is_among(key, "max[-_]slots slots[-_]max max[-_]count count[-_]max max[-_]cpu cpu[-_]max"))
        return parse_count(value, 1, &host->max_slots, "slots", where);
    if (text_is_among(key, "user username user[-_]name"))
        host->user = value;
    else if (text_is_among(key, "port"))
        return fail(MPI_ERR_ARG, "%s: give the port in ~/.ssh/config or in plm_rsh_args instead", where);
    else if (!text_is_among(key, "ifhn"))
        return fail(MPI_ERR_ARG, "%s: \"%.100s\" is none of slots=N, max_slots=N and user=NAME", where,
                    field);
    return OK;
}

static status read_host_line(void *context, char *line, const char *where)
{
    const struct reading *reading = context;
    close_up(line, "=:");
    char *name = strsep(&line, " ");
    const char *after_colon = split_name(name);
    SCOPED char *rest = format_string("%s %s", after_colon ? after_colon : "", line ? line : "");
    SCOPED_STRINGS fields = text_split(rest, ": ");
    struct host_line host = {-1, -1, NULL};
    for (int i = 0; i < fields.count; i++)
        TRY(read_field(&host, fields.items[i], where));
    if (host.max_slots > 0 && host.slots > host.max_slots)
        return fail(MPI_ERR_ARG, "%s: slots is more than max_slots", where);
    if (host.slots == 0)
        return OK;

    SCOPED char *login = host.user ? format_string("%s@%s", host.user, name) : duplicate_string(name);
    int slots = (int)larger(host.slots < 0 ? host.max_slots : host.slots, 0);
    TRY(hosts_add(reading->plan, reading->list, login, slots, where));
    int *max_slots = &reading->plan->hosts[reading->list->entries[reading->list->count - 1].host].max_slots;
    *max_slots = (int)smaller(*max_slots + larger(host.max_slots, 0), RANKS_MAX);
    return OK;
}

status hosts_read_file(struct plan *plan, struct host_list *list, const char *path)
{
    int before = list->count;
    TRY(text_read_lines(path, read_host_line, &(struct reading){plan, list}));
    return list->count > before ? OK : fail(MPI_ERR_ARG, "the hostfile %s names no host with a slot", path);
}

// "rank 3=node1 slot=0:2-3"
static status read_rank_line(void *context, char *line, const char *where)
{
    const struct reading *reading = context;
    struct host_list *list = reading->list;
    close_up(line, "=:;,");
    const char *keyword = strsep(&line, " "), *number = strsep(&line, "="), *name = strsep(&line, " ");
    const char *slot_keyword = strsep(&line, "=");
    int rank = 0;
    if (strcasecmp(keyword, "rank") != 0 || !name || !text_to_int(number, 0, RANKS_MAX - 1, &rank) ||
        (slot_keyword && (!line || !*line || !text_is_among(slot_keyword, "slot slots"))))
        return fail(MPI_ERR_ARG, "%s: expected \"rank N=HOST slot=CORES\"", where);
    TRY(hosts_add(reading->plan, list, name, 1, where));
    list->entries[list->count - 1].slots = rank; // until the entries are sorted
    list->entries[list->count - 1].cpus = duplicate_string(line ? line : "*");
    return OK;
}

static int by_rank(const void *a, const void *b)
{
    return ((const struct host_entry *)a)->slots - ((const struct host_entry *)b)->slots;
}

status hosts_read_rankfile(struct plan *plan, struct host_list *list, const char *path)
{
    TRY(text_read_lines(path, read_rank_line, &(struct reading){plan, list}));
    if (list->count == 0)
        return fail(MPI_ERR_ARG, "the rankfile %s names no rank", path);
    qsort(list->entries, (size_t)list->count, sizeof *list->entries, by_rank);
    for (int rank = 0; rank < list->count; rank++) {
        int named = list->entries[rank].slots;
        if (named != rank)
            return fail(MPI_ERR_ARG, "the rankfile %s %s rank %d", path, named < rank ? "repeats" : "lacks",
                        (int)smaller(named, rank));
        list->entries[rank].slots = 1;
    }
    return OK;
}
