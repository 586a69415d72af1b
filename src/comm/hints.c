#include "comm/hints.h"

#include "base/memory.h"
#include "base/text.h"
#include "comm/session.h"
#include "device/device.h"

#define ASSERTED_KINDS_KEY "mpi_assert_memory_alloc_kinds"
#define NARROWER_KINDS "mpi:alloc_mem mpi:win_allocate mpi:win_allocate_shared"

void hints_take_known(struct info *hints, const struct info *given)
{
    for (int i = 0; given && i < given->count; i++) {
        const struct info_entry *entry = &given->entries[i];
        if (info_get(hints, entry->key) &&
            !text_is_among(entry->key, MEMORY_KINDS_KEY " " ASSERTED_KINDS_KEY))
            info_set(hints, entry->key, entry->value);
    }
}

static bool all_are_supported(const char *list)
{
    SCOPED_STRINGS kinds = text_split(list, ",");
    for (int i = 0; i < kinds.count; i++)
        if (!text_is_among(kinds.items[i], "mpi system " NARROWER_KINDS) &&
            !memory_kind_works(kinds.items[i]))
            return false;
    return true;
}

static void offer_kind(struct info *hints, const char *kind)
{
    SCOPED char *longer = format_string("%s,%s", info_get(hints, MEMORY_KINDS_KEY), kind);
    info_set(hints, MEMORY_KINDS_KEY, longer);
}

void hints_offer_memory_kinds(struct info *hints, const struct info *given)
{
    const char *list = info_get(given, MEMORY_KINDS_KEY), *in_use = memory_kind_in_use();
    SCOPED_STRINGS wanted = text_split(list ? list : "", ",");
    info_set(hints, MEMORY_KINDS_KEY, "mpi,system");
    if (in_use)
        offer_kind(hints, in_use);
    for (int i = 0; i < wanted.count; i++) {
        const char *kind = wanted.items[i];
        bool is_offered = in_use && strcmp(kind, in_use) == 0;
        if (!is_offered && (text_is_among(kind, NARROWER_KINDS) || memory_kind_works(kind)))
            offer_kind(hints, kind);
    }
}

void hints_set_memory_kinds(struct info *hints, const struct comm *comm, const struct info *given)
{
    hints_offer_memory_kinds(hints, comm->session ? comm->session->hints : &info_env);
    const char *asserted = info_get(given, ASSERTED_KINDS_KEY);
    if (asserted && all_are_supported(asserted))
        info_set(hints, ASSERTED_KINDS_KEY, asserted);
}
