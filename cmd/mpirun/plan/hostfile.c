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

static struct host_spec *add_spec(struct host_specs *specs, const char *prefix, const char *name, int slots,
                                  const char *where)
{
    specs->items = room_for_one_more(specs->items, specs->count, sizeof *specs->items);
    specs->items[specs->count] =
        (struct host_spec){format_string("%s%s", prefix, name), duplicate_string(where), .slots = slots};
    return &specs->items[specs->count++];
}

// ^ or !^ excludes the rest of the list.
status hostfile_parse_names(struct host_specs *specs, const char *names, const char *where)
{
    SCOPED_STRINGS items = text_split(names, ", \t\n");
    if (items.count == 0)
        return fail(MPI_ERR_ARG, "%s: no host is named", where);
    bool excludes = false;
    for (int i = 0; i < items.count; i++) {
        size_t signs = text_after(items.items[i], "!^") ? 2 : *items.items[i] == '^';
        char *name = items.items[i] + signs;
        excludes |= signs > 0;
        const char *count = split_name(name);
        int slots = !count && *name != '+';
        if (count && !text_is_among(count, "[*] auto"))
            TRY(parse_count(count, 1, &slots, "slots", where));
        add_spec(specs, excludes ? "^" : "", name, slots, where);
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

// "rank 3=node1 slot=0:2-3". The rank stays in max_slots until the lines are sorted.
static status read_rank_line(void *specs, char *line, const char *where)
{
    close_up(line, "=:;,");
    const char *keyword = strsep(&line, " "), *number = strsep(&line, "="), *name = strsep(&line, " ");
    const char *slot_keyword = strsep(&line, "=");
    int rank = 0;
    if (strcasecmp(keyword, "rank") != 0 || !name || !text_to_int(number, 0, RANKS_MAX - 1, &rank) ||
        (slot_keyword && (!line || !*line || !text_is_among(slot_keyword, "slot slots"))) ||
        text_is_among(name, "^* +e*"))
        return fail(MPI_ERR_ARG, "%s: expected \"rank N=HOST slot=CORES\"", where);
    struct host_spec *spec = add_spec(specs, "", name, 1, where);
    spec->max_slots = rank;
    spec->cpus = duplicate_string(line ? line : "*");
    return OK;
}

static status read_host_line(void *context, char *line, const char *where)
{
    struct host_specs *specs = context;
    close_up(line, "=:");
    // A rankfile may stand in for a hostfile, with a slot for each line.
    if (text_is_among(line, "rank[[:blank:]][0-9]*=*")) {
        TRY(read_rank_line(specs, line, where));
        struct host_spec *spec = &specs->items[specs->count - 1];
        free(spec->cpus);
        *spec = (struct host_spec){spec->name, spec->where, .slots = 1};
        return OK;
    }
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

    SCOPED char *user = host.user && *name != '^' ? format_string("%s@", host.user) : duplicate_string("");
    int slots = (int)larger(host.slots < 0 ? host.max_slots : host.slots, 0);
    add_spec(specs, user, name, slots, where)->max_slots = (int)larger(host.max_slots, 0);
    return OK;
}

status hostfile_parse(struct host_specs *specs, const char *path)
{
    TRY(text_read_lines_with_c_comments(path, read_host_line, specs));
    return specs->count ? OK : fail(MPI_ERR_ARG, "the hostfile %s names no host with a slot", path);
}

static int by_rank(const void *a, const void *b)
{
    return ((const struct host_spec *)a)->max_slots - ((const struct host_spec *)b)->max_slots;
}

status hostfile_parse_ranks(struct host_specs *specs, const char *path)
{
    TRY(text_read_lines_with_c_comments(path, read_rank_line, specs));
    if (specs->count == 0)
        return fail(MPI_ERR_ARG, "the rankfile %s names no rank", path);
    qsort(specs->items, (size_t)specs->count, sizeof *specs->items, by_rank);
    for (int rank = 0; rank < specs->count; rank++) {
        int named = specs->items[rank].max_slots;
        if (named != rank)
            return fail(MPI_ERR_ARG, "the rankfile %s %s rank %d", path, named < rank ? "repeats" : "lacks",
                        (int)smaller(named, rank));
        specs->items[rank].max_slots = 0;
    }
    return OK;
}
