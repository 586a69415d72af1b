// Turns a profile buffer's call sites into source lines, using the program's files on this host.
#include "base/map.h"
#include "base/memory.h"
#include "base/source.h"
#include "mpirun/host/profile/account.h"
#include "mpirun/text.h"

#include <string.h>

enum { KEY_BITS = 48 }; // so that a key fits a JavaScript number

static struct backtrace backtrace_of(const struct profile_buffer *profile, const struct site *site)
{
    struct backtrace trace = {.count = 1, .frames = {{.address = site->address, .file = site->file != 0}}};
    size_t at = site->file % sizeof profile->files;
    size_t length = strnlen(profile->files + at, sizeof profile->files - at);
    memcpy(trace.files + 1, profile->files + at, (size_t)smaller((int64_t)length, sizeof trace.files - 2));
    memcpy(trace.script_line, site->script_line, sizeof trace.script_line);
    return trace;
}

static struct site_name *new_name(uint64_t key, const char *call, const char *place, const char *function)
{
    json_t *parts = json_pack("[ooo]", json_printable(duplicate_string(call), false),
                              json_printable(duplicate_string(place), false),
                              json_printable(format_string("%.300s", function), false));
    SCOPED char *quoted_call = json_dumps(json_array_get(parts, 0), JSON_ENCODE_ANY);
    SCOPED char *quoted_place = json_dumps(json_array_get(parts, 1), JSON_ENCODE_ANY);
    struct site_name name = {.key = key,
                             .parts = parts,
                             .event_start = format_string("{\"ph\":\"X\",\"name\":%s,\"args\":{\"at\":%s",
                                                          quoted_call, quoted_place)};
    return duplicate(&name, sizeof name);
}

static struct site_name *find_name(const struct profile_buffer *profile, const struct site *site)
{
    static struct map names;
    struct backtrace trace = backtrace_of(profile, site);
    SCOPED char *call = format_string("%.*s", (int)sizeof site->call, site->call);
    SCOPED char *place = source_of_call(&trace, 0);
    const char *function = *trace.script_line ? "" : source_function(&trace, 0);
    uint64_t key = hash_text(hash_text(hash_text(0, call), place), function) >> (64 - KEY_BITS);
    if (!map_get(&names, key))
        map_put(&names, key, new_name(key, call, place, function));
    return map_get(&names, key);
}

struct site_name *site_name_of(struct account *account, uint32_t site)
{
    site %= SITES_MAX;
    if (!account->names[site])
        account->names[site] = find_name(account->profile, &account->profile->sites[site]);
    return account->names[site];
}

// C++ parameters make a name too long to read.
static json_t *describe_frame(const struct backtrace *trace, uint32_t frame)
{
    const char *function = source_function(trace, frame);
    size_t length = *function ? 1 + strcspn(function + 1, "(") : 0;
    SCOPED char *place = source_of_frame(trace, frame);
    bool repeats_function = *function &&
                            strncmp(place, function, (size_t)smaller((int64_t)length, 40)) == 0 &&
                            strstr(place, " in ");
    return json_pack(
        "[oo]", json_printable(format_string("%.*s", (int)smaller((int64_t)length, 100), function), false),
        json_printable(duplicate_string(repeats_function ? strrchr(place, ' ') + 1 : place), false));
}

json_t *stack_name_of(const struct backtrace *trace, uint64_t *key)
{
    static struct map named;
    json_t *frames = json_array();
    for (uint32_t i = 0, count = *trace->script_line ? 0 : source_frame_count(trace); i < count; i++)
        json_array_append_new(frames, describe_frame(trace, i));
    SCOPED char *text = json_dumps(frames, JSON_COMPACT);
    *key = hash_text(0, text ? text : "") >> (64 - KEY_BITS);
    if (!map_put(&named, *key, &named))
        return frames;
    json_decref(frames);
    return NULL;
}
