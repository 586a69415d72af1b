#include "mpirun/tree/description.h"

#include "base/settings.h"
#include "mpirun/codec.h"

#include <stdlib.h>

static void code_setup(struct codec *codec, void *subject)
{
    struct setup *setup = subject;
    CODE(codec, setup->host_count);
    code_require(codec, code_texts(codec, &setup->names) == setup->host_count);
    code_require(codec, code_texts(codec, &setup->users) == setup->host_count);
    code_texts(codec, &setup->settings);
    code_text(codec, &setup->prefix);
    CODE(codec, setup->secret);
    CODE(codec, setup->placement);
    CODE(codec, setup->inherited);
    CODE(codec, setup->scheduler);
    CODE(codec, setup->verbose);
    CODE(codec, setup->measure);
    CODE(codec, setup->first_local);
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
    struct launch *launch = subject;
    const struct launch_facts *facts = &launch->facts;
    CODE(codec, launch->facts);
    if (code_room(codec, &launch->apps, facts->app_count, sizeof *launch->apps))
        for (int i = 0; i < facts->app_count; i++)
            code_app(codec, &launch->apps[i]);
    if (code_room(codec, &launch->ranks, facts->rank_count, sizeof *launch->ranks))
        code_bytes(codec, launch->ranks, (size_t)facts->rank_count * sizeof *launch->ranks);
    int32_t pinned = code_texts(codec, &launch->rankfile_cpus);
    code_require(codec, pinned == 0 || pinned == facts->rank_count);
    code_texts(codec, &launch->environment);
    code_text(codec, &launch->parent_port);
}

char *setup_pack(const struct setup *setup, uint32_t *bytes)
{
    return codec_pack(code_setup, setup, bytes);
}

char *launch_pack(const struct launch *launch, uint32_t *bytes)
{
    return codec_pack(code_launch, launch, bytes);
}

bool setup_unpack(struct setup *setup, const char *data, size_t bytes)
{
    *setup = (struct setup){0};
    return codec_unpack(code_setup, setup, &setup->storage, data, bytes);
}

bool launch_unpack(struct launch *launch, const char *data, size_t bytes, int host_count)
{
    *launch = (struct launch){0};
    bool valid = codec_unpack(code_launch, launch, &launch->storage, data, bytes);
    for (int i = 0; valid && i < launch->facts.rank_count; i++) {
        struct launch_rank rank = launch->ranks[i];
        valid =
            rank.host >= 0 && rank.host < host_count && rank.app >= 0 && rank.app < launch->facts.app_count;
    }
    return valid;
}

void setup_apply_settings(const struct setup *setup)
{
    process_inherit(&setup->inherited);
    for (char **entry = setup->settings; *entry; entry++)
        putenv(*entry);
    status result = settings_load();
    if (result)
        die("%s", status_message(result));
}
