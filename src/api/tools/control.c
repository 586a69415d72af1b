// Control variables are the rows of the settings table. A choice's row is also its enumeration.
#include "api/env/init.h"
#include "api/strings.h"
#include "api/tools/tools.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "datatype/datatype.h"

#include <locale.h>

enum { TEXT_ROOM_MIN = 256 };

struct cvar_handle {
    const struct setting *setting;
    int count;
};

static const enum builtin_type value_types[] = {
    [SETTING_FLAG] = TYPE_INT,       [SETTING_NUMBER] = TYPE_UNSIGNED_LONG_LONG,
    [SETTING_SECONDS] = TYPE_DOUBLE, [SETTING_TEXT] = TYPE_CHAR,
    [SETTING_CHOICE] = TYPE_INT,     [SETTING_LIST] = TYPE_CHAR};

// The standard forbids a scope to change, so it is fixed by whether MPI had started at the first inquiry.
static bool are_read_only(void)
{
    static enum { UNASKED, WRITABLE, READ_ONLY } answer;
    if (answer == UNASKED)
        answer = library_has_started() ? READ_ONLY : WRITABLE;
    return answer == READ_ONLY;
}

enum category cvar_category(int index)
{
    return index < setting_count ? CATEGORY_SETTINGS : CATEGORIES;
}

// The caller frees it. NULL if the index is out of range.
static char *choice_at(const struct setting *setting, int index)
{
    SCOPED_STRINGS words = text_split(setting->range, " ");
    return index >= 0 && index < words.count ? duplicate_string(words.items[index]) : NULL;
}

// Returns the number of choices if the word is not one of them.
static int choice_index(const struct setting *setting, const char *wanted)
{
    SCOPED_STRINGS words = text_split(setting->range, " ");
    int index = 0;
    while (index < words.count && strcmp(words.items[index], wanted) != 0)
        index++;
    return index;
}

static status check_enumeration(const void *enumtype)
{
    TRY(check_tools());
    for (int i = 0; i < setting_count; i++)
        if (enumtype == &setting_table[i])
            return OK;
    return MPI_T_ERR_INVALID_HANDLE;
}

status api_t_enum_get_info(void *enumtype, int *num, char *name, int *name_len)
{
    TRY(check_enumeration(enumtype));
    const struct setting *setting = enumtype;
    GIVE(num, choice_index(setting, ""));
    give_tool_string(setting->name, name, name_len);
    return OK;
}

status api_t_enum_get_item(void *enumtype, int index, int *value, char *name, int *name_len)
{
    TRY(check_enumeration(enumtype));
    SCOPED char *word = choice_at(enumtype, index);
    if (!word)
        return MPI_T_ERR_INVALID_INDEX;
    GIVE(value, index);
    give_tool_string(word, name, name_len);
    return OK;
}

status api_t_cvar_get_num(int *num_cvar)
{
    *num_cvar = setting_count;
    return check_tools();
}

status api_t_cvar_get_index(const char *name, int *cvar_index)
{
    TRY(check_tools());
    const struct setting *setting = setting_find(name);
    if (!setting)
        return MPI_T_ERR_INVALID_NAME;
    *cvar_index = (int)(setting - setting_table);
    return OK;
}

status api_t_cvar_get_info(int cvar_index, char *name, int *name_len, int *verbosity,
                           struct datatype **datatype, void **enumtype, char *desc, int *desc_len, int *bind,
                           int *scope)
{
    TRY(check_index(cvar_index, setting_count));
    struct setting *setting = &setting_table[cvar_index];
    give_tool_string(setting->name, name, name_len);
    give_tool_string(setting->help, desc, desc_len);
    GIVE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    GIVE(datatype, &builtin_types[value_types[setting->type]]);
    GIVE(enumtype, setting->type == SETTING_CHOICE ? setting : NULL);
    GIVE(bind, MPI_T_BIND_NO_OBJECT);
    GIVE(scope, are_read_only() ? MPI_T_SCOPE_READONLY : MPI_T_SCOPE_ALL_EQ);
    return OK;
}

status api_t_cvar_handle_alloc(int cvar_index, UNUSED void *obj_handle, void **handle, int *count)
{
    TRY(check_index(cvar_index, setting_count));
    const struct setting *setting = &setting_table[cvar_index];
    bool is_text = value_types[setting->type] == TYPE_CHAR;
    *count = is_text ? (int)larger(TEXT_ROOM_MIN, (int64_t)strlen(setting->text) + 1) : 1;
    *handle =
        tool_handle_new(CVAR_HANDLE, &(struct cvar_handle){setting, *count}, sizeof(struct cvar_handle));
    return OK;
}

status api_t_cvar_handle_free(void **handle)
{
    TRY(check_tool_handle(CVAR_HANDLE, *handle));
    tool_handle_free(CVAR_HANDLE, *handle);
    *handle = NULL;
    return OK;
}

status api_t_cvar_read(void *handle, void *buf)
{
    TRY(check_tool_handle(CVAR_HANDLE, handle));
    if (!buf)
        return MPI_T_ERR_INVALID;
    const struct cvar_handle *cvar = handle;
    const struct setting *setting = cvar->setting;
    switch (setting->type) {
    case SETTING_FLAG: *(int *)buf = *(const bool *)setting->value; break;
    case SETTING_NUMBER: memcpy(buf, setting->value, sizeof(int64_t)); break;
    case SETTING_SECONDS: memcpy(buf, setting->value, sizeof(double)); break;
    case SETTING_CHOICE: *(int *)buf = choice_index(setting, *(const char **)setting->value); break;
    case SETTING_TEXT:
    case SETTING_LIST: give_string(setting->text, buf, (size_t)cvar->count); break;
    }
    return OK;
}

// The decimal point is a full stop, whatever the program's locale.
static char *seconds_as_text(double seconds)
{
    locale_t own = uselocale(newlocale(LC_ALL_MASK, "C", NULL));
    char *text = format_string("%.9f", seconds);
    freelocale(uselocale(own));
    return text;
}

static char *as_text(const struct setting *setting, const void *value)
{
    switch (setting->type) {
    case SETTING_FLAG: return format_string("%d", *(const int *)value);
    case SETTING_NUMBER: return format_string("%llu", *(const unsigned long long *)value);
    case SETTING_SECONDS: return seconds_as_text(*(const double *)value);
    case SETTING_CHOICE: return choice_at(setting, *(const int *)value);
    default: return duplicate_string(value);
    }
}

status api_t_cvar_write(void *handle, const void *buf)
{
    TRY(check_tool_handle(CVAR_HANDLE, handle));
    if (library_has_started())
        return MPI_T_ERR_CVAR_SET_NEVER;
    const struct setting *setting = ((const struct cvar_handle *)handle)->setting;
    SCOPED char *text = buf ? as_text(setting, buf) : NULL;
    return text && !settings_set(setting->name, text, "MPI_T_cvar_write") ? OK : MPI_T_ERR_INVALID;
}
