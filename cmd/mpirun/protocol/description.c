#include "mpirun/protocol/description.h"

#include "base/memory.h"
#include "base/settings.h"

#include <stdlib.h>

// Only the hosts that have names travel.
struct packed_setup {
    struct setup *setup;
    char **names, **users;
    int32_t gap_count, *gaps; // how many numbers are unused before each host, and after the last
};

struct packed_launch {
    struct launch *launch;
    struct rank_map map;
};

static void code_setup(struct codec *codec, void *subject)
{
    struct packed_setup *packed = subject;
    struct setup *setup = packed->setup;
    CODE(codec, setup->host_count);
    code_array(codec, &packed->gap_count, &packed->gaps, sizeof *packed->gaps);
    code_require(codec, code_texts(codec, &packed->names) + INT64_C(1) == packed->gap_count);
    code_require(codec, code_texts(codec, &packed->users) + INT64_C(1) == packed->gap_count);
    code_texts(codec, &setup->settings);
    code_text(codec, &setup->prefix);
    CODE(codec, setup->secret);
    CODE(codec, setup->placement);
    CODE(codec, setup->inherited);
    CODE(codec, setup->scheduler);
    CODE(codec, setup->verbose);
    CODE(codec, setup->measure);
    CODE(codec, setup->first_local);
    CODE(codec, setup->starter);
}

static void code_app(struct codec *codec, struct launch_app *app)
{
    code_require(codec, code_texts(codec, &app->argv) > 0);
    code_texts(codec, &app->environment);
    code_text(codec, &app->directory);
    code_text(codec, &app->search_path);
    CODE(codec, app->directory_was_given);
}

static void code_launch(struct codec *codec, void *subject)
{
    struct packed_launch *packed = subject;
    struct launch *launch = packed->launch;
    const struct launch_facts *facts = &launch->facts;
    CODE(codec, launch->facts);
    if (code_room(codec, &launch->apps, facts->app_count, sizeof *launch->apps))
        for (int i = 0; i < facts->app_count; i++)
            code_app(codec, &launch->apps[i]);
    code_rank_map(codec, &packed->map);
    int32_t pinned = code_texts(codec, &launch->rankfile_cpus);
    code_require(codec, pinned == 0 || pinned == facts->rank_count);
    code_texts(codec, &launch->environment);
    code_text(codec, &launch->parent_port);
}

void code_joined_ranks(struct codec *codec, void *subject)
{
    struct joined_ranks *joined = subject;
    CODE(codec, joined->count);
    if (!code_room(codec, &joined->items, joined->count, sizeof *joined->items))
        return;
    for (int i = 0; i < joined->count; i++) {
        CODE(codec, joined->items[i].rank);
        CODE(codec, joined->items[i].process);
        code_text(codec, &joined->items[i].program);
    }
}

int setup_count_hosts(const struct setup *setup, int first, int end)
{
    int count = 0;
    for (int host = first; host < end; host++)
        count += *setup->names[host] != '\0';
    return count;
}

char *setup_pack(const struct setup *setup, uint32_t *bytes)
{
    size_t room = (size_t)setup_count_hosts(setup, 0, setup->host_count) + 1;
    SCOPED char **names = allocate_zeroed(room, sizeof *names),
                **users = allocate_zeroed(room, sizeof *users);
    SCOPED int32_t *gaps = allocate_zeroed(room, sizeof *gaps);
    for (int host = 0, named = 0; host < setup->host_count; host++) {
        if (!*setup->names[host]) {
            gaps[named]++;
            continue;
        }
        names[named] = setup->names[host];
        users[named++] = setup->users[host];
    }
    return codec_pack(
        code_setup, &(struct packed_setup){(struct setup *)setup, names, users, (int32_t)room, gaps}, bytes);
}

char *launch_pack(const struct launch *launch, uint32_t *bytes)
{
    struct packed_launch packed = {(struct launch *)launch,
                                   rank_map_of(launch->ranks, launch->facts.rank_count)};
    char *data = codec_pack(code_launch, &packed, bytes);
    free(packed.map.hosts);
    free(packed.map.runs);
    return data;
}

static bool expand_hosts(const struct packed_setup *packed)
{
    struct setup *setup = packed->setup;
    int64_t count = packed->gap_count - 1;
    for (int i = 0; i < packed->gap_count; i++)
        count += (uint32_t)packed->gaps[i];
    if (count != setup->host_count)
        return false;
    setup->expansion = setup->names = allocate_zeroed(2 * ((size_t)count + 1), sizeof *setup->names);
    setup->users = setup->names + count + 1;
    for (int i = 0, host = 0; i < packed->gap_count; i++, host++) {
        for (int left = packed->gaps[i]; left > 0; left--, host++)
            setup->names[host] = setup->users[host] = "";
        setup->names[host] = packed->names[i];
        setup->users[host] = packed->users[i];
    }
    return true;
}

bool setup_unpack(struct setup *setup, const char *data, size_t bytes)
{
    *setup = (struct setup){0};
    struct packed_setup packed = {.setup = setup};
    return codec_unpack(code_setup, &packed, &setup->storage, data, bytes) && expand_hosts(&packed);
}

bool launch_unpack(struct launch *launch, const char *data, size_t bytes, int host_count)
{
    *launch = (struct launch){0};
    struct packed_launch packed = {.launch = launch};
    if (codec_unpack(code_launch, &packed, &launch->storage, data, bytes))
        launch->expansion = launch->ranks =
            rank_map_expand(&packed.map, launch->facts.rank_count, launch->facts.app_count, host_count);
    return launch->ranks != NULL;
}

void setup_apply_settings(const struct setup *setup)
{
    process_inherit(&setup->inherited);
    for (char **entry = setup->settings; *entry; entry++)
        putenv(*entry);
    die_on_error(settings_load());
}
