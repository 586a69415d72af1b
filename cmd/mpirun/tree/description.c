#include "mpirun/tree/description.h"

#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/text.h"

#include <string.h>

uint8_t job_secret[JOB_SECRET_BYTES];

// One description of each structure both packs and unpacks it.
struct coder {
    FILE *packed; // NULL when unpacking
    const char *data;
    size_t bytes;
    char *room; // for what is unpacked
    size_t room_bytes;
    bool failed;
};

// Nothing grows more than this by being unpacked: the most is an empty text, with its pointer and padding.
enum { GROWTH = 8 };

static void code_bytes(struct coder *coder, void *place, size_t bytes)
{
    if (coder->packed) {
        fwrite(place, 1, bytes, coder->packed);
    } else if (coder->failed || bytes > coder->bytes) {
        coder->failed = true;
    } else {
        memcpy(place, coder->data, bytes);
        coder->data += bytes;
        coder->bytes -= bytes;
    }
}

// Gives an array that is being unpacked its zeroed memory. False once anything has failed.
static bool code_room(struct coder *coder, void *array_pointer, int64_t count, size_t bytes_each)
{
    if (coder->packed)
        return true;
    size_t bytes = (size_t)round_up(count * (int64_t)bytes_each, sizeof(void *));
    coder->failed |= count < 0 || bytes > coder->room_bytes;
    if (coder->failed)
        return false;
    memcpy(array_pointer, &coder->room, sizeof coder->room);
    coder->room += bytes;
    coder->room_bytes -= bytes;
    return true;
}

static void code_text(struct coder *coder, char **text)
{
    uint32_t length = coder->packed ? (uint32_t)strlen(*text) : 0;
    code_bytes(coder, &length, sizeof length);
    if (code_room(coder, text, (int64_t)length + 1, 1))
        code_bytes(coder, *text, length);
}

// Returns how many there are.
static int64_t code_texts(struct coder *coder, char ***texts)
{
    uint32_t count = 0;
    while (coder->packed && (*texts)[count])
        count++;
    code_bytes(coder, &count, sizeof count);
    if (code_room(coder, texts, (int64_t)count + 1, sizeof **texts))
        for (uint32_t i = 0; i < count; i++)
            code_text(coder, &(*texts)[i]);
    return count;
}

static void code_setup(struct coder *coder, struct setup *setup)
{
    setup->host_count = (int32_t)code_texts(coder, &setup->names);
    coder->failed |= code_texts(coder, &setup->users) != setup->host_count;
    code_texts(coder, &setup->settings);
    code_text(coder, &setup->prefix);
    code_bytes(coder, job_secret, sizeof job_secret);
    code_bytes(coder, &setup->placement, sizeof setup->placement);
    code_bytes(coder, &setup->inherited, sizeof setup->inherited);
    code_bytes(coder, &setup->scheduler, sizeof setup->scheduler);
    code_bytes(coder, &setup->verbose, sizeof setup->verbose);
    code_bytes(coder, &setup->measure, sizeof setup->measure);
    code_bytes(coder, &setup->first_local, sizeof setup->first_local);
}

static void code_app(struct coder *coder, struct launch_app *app)
{
    coder->failed |= code_texts(coder, &app->argv) == 0;
    code_texts(coder, &app->environment);
    code_text(coder, &app->directory);
    code_text(coder, &app->search_path);
    code_bytes(coder, &app->directory_was_given, sizeof app->directory_was_given);
}

static void code_launch(struct coder *coder, struct launch *launch)
{
    const struct launch_facts *facts = &launch->facts;
    code_bytes(coder, &launch->facts, sizeof launch->facts);
    if (code_room(coder, &launch->apps, facts->app_count, sizeof *launch->apps))
        for (int i = 0; i < facts->app_count; i++)
            code_app(coder, &launch->apps[i]);
    if (code_room(coder, &launch->ranks, facts->rank_count, sizeof *launch->ranks))
        code_bytes(coder, launch->ranks, (size_t)facts->rank_count * sizeof *launch->ranks);
    int64_t pinned = code_texts(coder, &launch->rankfile_cpus);
    coder->failed |= pinned != 0 && pinned != facts->rank_count;
    code_texts(coder, &launch->environment);
    code_text(coder, &launch->parent_port);
}

struct packing {
    struct coder coder;
    struct text text;
};

static struct coder *begin_packing(struct packing *packing)
{
    *packing = (struct packing){0};
    packing->coder.packed = text_open(&packing->text);
    return &packing->coder;
}

static char *end_packing(struct packing *packing, uint32_t *bytes)
{
    if (fclose(packing->coder.packed))
        die("out of memory");
    *bytes = (uint32_t)packing->text.bytes;
    return packing->text.characters;
}

char *setup_pack(const struct setup *setup, uint32_t *bytes)
{
    struct packing packing;
    struct setup copy = *setup;
    code_setup(begin_packing(&packing), &copy);
    return end_packing(&packing, bytes);
}

char *launch_pack(const struct launch *launch, uint32_t *bytes)
{
    struct packing packing;
    struct launch copy = *launch;
    code_launch(begin_packing(&packing), &copy);
    return end_packing(&packing, bytes);
}

static struct coder begin_unpacking(const char *data, size_t bytes)
{
    return (struct coder){
        .data = data, .bytes = bytes, .room = allocate_zeroed(bytes, GROWTH), .room_bytes = bytes * GROWTH};
}

bool setup_unpack(struct setup *setup, const char *data, size_t bytes)
{
    struct coder coder = begin_unpacking(data, bytes);
    *setup = (struct setup){.storage = coder.room};
    code_setup(&coder, setup);
    return !coder.failed && coder.bytes == 0;
}

bool launch_unpack(struct launch *launch, const char *data, size_t bytes, int host_count)
{
    struct coder coder = begin_unpacking(data, bytes);
    *launch = (struct launch){.storage = coder.room};
    code_launch(&coder, launch);
    for (int i = 0; !coder.failed && i < launch->facts.rank_count; i++) {
        struct launch_rank rank = launch->ranks[i];
        coder.failed =
            rank.host < 0 || rank.host >= host_count || rank.app < 0 || rank.app >= launch->facts.app_count;
    }
    return !coder.failed && coder.bytes == 0;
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
