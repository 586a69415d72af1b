#include "io/hints.h"

#include "base/text.h"
#include "comm/hints.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { AGGREGATORS_PER_HOST = 4, DOMAIN_BYTES = 4 << 20, SIEVE_BYTES = 1 << 20, BUFFER_BYTES_MAX = 1 << 30 };

static void update_number(struct info *in_use, const struct info *given, const char *key, int64_t limit,
                          int64_t *value)
{
    int64_t wanted = info_get_number(given, key, 0);
    *value = smaller(wanted > 0 ? wanted : *value, limit);
    info_set_number(in_use, key, *value);
}

static void update_bool(struct info *in_use, const struct info *given, const char *key, bool *value)
{
    *value = info_get_bool(given, key, *value);
    info_set(in_use, key, *value ? "true" : "false");
}

static void update_preference(struct info *in_use, const struct info *given, const char *key,
                              enum preference *value)
{
    static const char *const words[] = {
        [AUTOMATIC] = "automatic", [ENABLED] = "enable", [DISABLED] = "disable"};
    for (enum preference choice = AUTOMATIC; choice <= DISABLED; choice++)
        if (info_is(given, key, words[choice]))
            *value = choice;
    info_set(in_use, key, words[*value]);
}

// Of the forms of cb_config_list, "*:N" and "*:*" are understood: so many aggregators on each host.
static void update_aggregators(struct file_hints *hints, const struct info *given, int ranks, int host_count)
{
    const char *list = info_get(given, "cb_config_list"), *number = list ? text_after(list, "*:") : NULL;
    int each = ranks;
    if (number && (strcmp(number, "*") == 0 || text_to_int(number, 1, INT_MAX, &each))) {
        hints->aggregators = (int64_t)each * host_count;
        info_set(hints->in_use, "cb_config_list", list);
    }
    update_number(hints->in_use, given, "cb_nodes", ranks, &hints->aggregators);
}

// No two aggregators should share a stripe, so a domain is a whole number of them.
static void update_domain(struct file_hints *hints, const struct info *given)
{
    int64_t unit = info_get_number(given, "striping_unit", 0),
            factor = info_get_number(given, "striping_factor", 0);
    if (unit > 0)
        info_set_number(hints->in_use, "striping_unit", unit);
    if (factor > 0 || factor == -1)
        info_set_number(hints->in_use, "striping_factor", factor);
    update_number(hints->in_use, given, "cb_buffer_size", BUFFER_BYTES_MAX, &hints->domain_bytes);
    int64_t stripe = smaller(info_get_number(hints->in_use, "striping_unit", 1), BUFFER_BYTES_MAX);
    hints->domain_bytes = round_up(hints->domain_bytes, stripe);
}

void file_hints_update(struct file_hints *hints, const struct info *given, const struct comm *comm,
                       int host_count)
{
    if (!hints->in_use) {
        *hints = (struct file_hints){.aggregators = (int64_t)AGGREGATORS_PER_HOST * host_count,
                                     .domain_bytes = DOMAIN_BYTES,
                                     .sieve_bytes = {SIEVE_BYTES, SIEVE_BYTES},
                                     .collective_buffering = true,
                                     .sync_on_close = true,
                                     .permissions = 0666,
                                     .in_use = info_new()};
        hints_set_memory_kinds(hints->in_use, comm, given);
    }
    update_aggregators(hints, given, comm->size, host_count);
    update_domain(hints, given);
    update_number(hints->in_use, given, "ind_rd_buffer_size", BUFFER_BYTES_MAX, &hints->sieve_bytes[false]);
    update_number(hints->in_use, given, "ind_wr_buffer_size", BUFFER_BYTES_MAX, &hints->sieve_bytes[true]);
    update_bool(hints->in_use, given, "dunlin_sync_on_close", &hints->sync_on_close);
    bool was_buffering = hints->collective_buffering;
    update_bool(hints->in_use, given, "collective_buffering", &hints->collective_buffering);
    if (hints->collective_buffering != was_buffering)
        hints->collective_read = hints->collective_write = was_buffering ? DISABLED : AUTOMATIC;
    update_preference(hints->in_use, given, "romio_cb_read", &hints->collective_read);
    update_preference(hints->in_use, given, "romio_cb_write", &hints->collective_write);
    update_preference(hints->in_use, given, "romio_ds_read", &hints->sieve_read);
    update_preference(hints->in_use, given, "romio_ds_write", &hints->sieve_write);

    const char *permissions = info_get(given, "file_perm");
    if (permissions && permissions[0] && !permissions[strspn(permissions, "01234567")])
        hints->permissions = (int)(strtol(permissions, NULL, 8) & 0777);
    char octal[16];
    snprintf(octal, sizeof octal, "%04o", (unsigned)hints->permissions);
    info_set(hints->in_use, "file_perm", octal);
}
