// The kinds of value that a setting can have. Where settings come from is in settings.c.
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <string.h>

static bool is_listed(const struct name_list *list, const char *name)
{
    for (int i = 0; i < list->count; i++)
        if (strcasecmp(list->names[i], name) == 0)
            return true;
    return false;
}

bool name_list_allows(const struct name_list *list, const char *name)
{
    return list->count == 0 || is_listed(list, name) != list->excludes;
}

bool name_list_includes(const struct name_list *list, const char *name)
{
    return !list->excludes && is_listed(list, name);
}

static const char *parse_flag(const char *text, bool *flag)
{
    int number = 0;
    if (text_to_int(text, INT32_MIN, INT32_MAX, &number))
        *flag = number != 0;
    else if (text_is_among(text, "true t yes y on enabled"))
        *flag = true;
    else if (text_is_among(text, "false f no n off disabled"))
        *flag = false;
    else
        return "it must be 0 or 1";
    return NULL;
}

static const char *parse_number(const char *text, const char *range, int64_t *number)
{
    static const char units[] = "kmg";
    char *end = NULL;
    errno = 0;
    int64_t value = strtoll(text, &end, 10), low = 0, high = INT64_MAX;
    const char *unit = *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
    if (!isdigit((unsigned char)*text) || errno || end[unit != NULL] ||
        (unit && __builtin_mul_overflow(value, 1 << 10 * (unit - units + 1), &value)))
        return "it must be a whole number";
    if (*range) {
        low = strtoll(range, &end, 10);
        high = strtoll(end + 1, NULL, 10);
    }
    if (value < low || value > high)
        return "it is out of range";
    *number = value;
    return NULL;
}

// The decimal point is a full stop, whatever the program's locale.
static const char *parse_seconds(const char *text, double *seconds)
{
    size_t whole = strspn(text, "0123456789");
    const char *fraction = text + whole + (text[whole] == '.');
    size_t places = strspn(fraction, "0123456789");
    if (whole + places == 0 || whole > 9 || fraction[places])
        return "it must be a number of seconds, such as 30 or 0.5";
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    *seconds = strtod_l(text, NULL, plain);
    freelocale(plain);
    return NULL;
}

static const char *parse_choice(char *text, const char *range, const char **choice)
{
    if (!text_is_among(text, range))
        return "it is none of the choices";
    for (char *at = text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    *choice = text;
    return NULL;
}

static const char *parse_list(const char *text, const char *range, struct name_list *list)
{
    bool excludes = *text == '^';
    struct strings names = text_split(text + excludes, ", \t");
    const char *problem = NULL;
    for (int i = 0; i < names.count; i++) {
        if (strchr(names.items[i], '^'))
            problem = "^ goes once, before the whole list";
        else if (*range && !text_is_among(names.items[i], range))
            problem = "it holds a name that is none of the choices";
    }
    struct strings unused = problem ? names : (struct strings){list->names, list->count};
    if (!problem)
        *list = (struct name_list){names.items, names.count, excludes};
    strings_free(&unused);
    return problem;
}

const char *setting_parse(const struct setting *setting, char *text)
{
    switch (setting->type) {
    case SETTING_FLAG: return parse_flag(text, setting->value);
    case SETTING_NUMBER: return parse_number(text, setting->range, setting->value);
    case SETTING_SECONDS: return parse_seconds(text, setting->value);
    case SETTING_CHOICE: return parse_choice(text, setting->range, setting->value);
    case SETTING_LIST: return parse_list(text, setting->range, setting->value);
    case SETTING_TEXT: *(const char **)setting->value = text; break;
    }
    return NULL;
}
