#include "boot/protocol.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>
#include <unistd.h>

static bool names_a_launch(const char *entry)
{
    return text_after(entry, "SLURM_STEP_ID=") || text_after(entry, "PMIX_NAMESPACE=") ||
           text_after(entry, "PMI_FD=");
}

char *launchers_describe(char *const *environment)
{
    char *all = duplicate_string("");
    for (; environment && *environment; environment++) {
        if (names_a_launch(*environment)) {
            SCOPED char *earlier = all;
            all = format_string("%s%s;", earlier, *environment);
        }
    }
    return all;
}

bool launchers_have_new_one(void)
{
    const char *known = getenv(LAUNCHERS_VARIABLE);
    for (char **entry = environ; known && *entry; entry++) {
        SCOPED char *listed = names_a_launch(*entry) ? format_string("%s;", *entry) : NULL;
        if (listed && !strstr(known, listed))
            return true;
    }
    return false;
}
