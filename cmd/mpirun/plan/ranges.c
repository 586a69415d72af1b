#include "mpirun/plan/ranges.h"

#include "base/memory.h"
#include "mpirun/plan/hosts.h"

#include <ctype.h>
#include <string.h>

// Adds `done` followed by each name that `pattern`, such as "rack[1-2]n[01-04,07]", stands for.
static bool expand_name(struct strings *names, const char *done, const char *pattern)
{
    int plain = (int)strcspn(pattern, "[");
    if (!pattern[plain]) {
        strings_add(names, format_string("%s%s", done, pattern));
        return names->count <= HOSTS_MAX;
    }
    const char *close = strchr(pattern + plain, ']');
    if (!close || strlen(done) > 255)
        return false;
    for (char *at = (char *)pattern + plain; at != close;) {
        const char *first = at + 1;
        if (!strchr("[,", *at) || !isdigit((unsigned char)*first))
            return false;
        long low = strtol(first, &at, 10);
        int width = (int)(at - first);
        long high = *at == '-' && isdigit((unsigned char)at[1]) ? strtol(at + 1, &at, 10) : low;
        if (high < low || high > INT32_MAX)
            return false;
        for (long number = low; number <= high; number++) {
            SCOPED char *longer = format_string("%s%.*s%0*ld", done, plain, pattern, width, number);
            if (!expand_name(names, longer, close + 1))
                return false;
        }
    }
    return true;
}

bool ranges_expand(struct strings *names, const char *list)
{
    SCOPED char *copy = duplicate_string(list);
    bool in_brackets = false;
    for (char *at = copy; *at; at++) {
        in_brackets = *at == '[' || (in_brackets && *at != ']');
        if (*at == ',' && !in_brackets)
            *at = ' ';
    }
    SCOPED_STRINGS patterns = text_split(copy, " ");
    for (int i = 0; i < patterns.count; i++)
        if (!expand_name(names, "", patterns.items[i]))
            return false;
    return names->count > 0;
}

int ranges_print(const int *numbers, int count, int ranges_max, FILE *out)
{
    int i = 0;
    for (int ranges = 0; i < count && ranges < ranges_max; ranges++) {
        int first = numbers[i], last = first;
        while (i < count && numbers[i] <= last + 1)
            last = numbers[i++];
        fprintf(out, "%s%d", ranges ? "," : "", first);
        if (last > first)
            fprintf(out, "-%d", last);
    }
    return i;
}
