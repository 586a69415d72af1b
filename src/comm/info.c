#include "comm/info.h"

#include "base/memory.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

struct info info_env = {PREDEFINED_OBJECT(OBJECT_INFO, 0), 0, NULL};

static void destroy(struct object *object)
{
    struct info *info = (struct info *)object;
    for (int i = 0; i < info->count; i++) {
        free(info->entries[i].key);
        free(info->entries[i].value);
    }
    free(info->entries);
}

struct info *info_new(void)
{
    return object_new(OBJECT_INFO, sizeof(struct info), destroy);
}

static void append(struct info *info, const char *key, const char *value)
{
    info->entries = reallocate(info->entries, (size_t)info->count + 1, sizeof *info->entries);
    info->entries[info->count++] = (struct info_entry){duplicate_string(key), duplicate_string(value)};
}

struct info *info_duplicate(const struct info *info)
{
    struct info *copy = info_new();
    for (int i = 0; info && i < info->count; i++)
        append(copy, info->entries[i].key, info->entries[i].value);
    return copy;
}

void info_free(struct info *info)
{
    if (info)
        object_drop_handle(&info->object);
}

static struct info_entry *find(const struct info *info, const char *key)
{
    for (int i = 0; info && i < info->count; i++)
        if (strcmp(info->entries[i].key, key) == 0)
            return &info->entries[i];
    return NULL;
}

void info_set(struct info *info, const char *key, const char *value)
{
    struct info_entry *entry = find(info, key);
    if (!entry) {
        append(info, key, value);
        return;
    }
    char *old = entry->value;
    entry->value = duplicate_string(value);
    free(old);
}

void info_set_number(struct info *info, const char *key, int64_t value)
{
    SCOPED char *text = format_string("%" PRId64, value);
    info_set(info, key, text);
}

bool info_delete(struct info *info, const char *key)
{
    struct info_entry *entry = find(info, key);
    if (!entry)
        return false;
    free(entry->key);
    free(entry->value);
    memmove(entry, entry + 1, (size_t)(info->entries + --info->count - entry) * sizeof *entry);
    return true;
}

const char *info_get(const struct info *info, const char *key)
{
    const struct info_entry *entry = find(info, key);
    return entry ? entry->value : NULL;
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

bool info_is(const struct info *info, const char *key, const char *word)
{
    const char *value = info_get(info, key);
    if (!value)
        return false;
    value = skip_blanks(value);
    return strncasecmp(value, word, strlen(word)) == 0 && !*skip_blanks(value + strlen(word));
}

bool info_get_bool(const struct info *info, const char *key, bool otherwise)
{
    return info_is(info, key, "true") || (otherwise && !info_is(info, key, "false"));
}

int64_t info_get_number(const struct info *info, const char *key, int64_t otherwise)
{
    const char *value = info_get(info, key);
    char *end = NULL;
    int64_t number = value ? strtoll(value, &end, 10) : 0;
    return value && end != value && !*skip_blanks(end) ? number : otherwise;
}
