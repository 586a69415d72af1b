#include "mpirun/job/patterns.h"

#include "base/clock.h"
#include "mpirun/text.h"

// False if `letter` stands for nothing.
static bool print_field(FILE *out, char letter, const struct launch_plan *plan, int rank)
{
    int host = plan->ranks[rank].host;
    switch (letter) {
    case 'r': return fprintf(out, "%d", rank) > 0;
    case 'h': return fprintf(out, "%s", plan->hosts[host].name) > 0;
    case 'p': return fprintf(out, "%d", host) > 0;
    case 'g': return fprintf(out, "0") > 0; // Hydra's number for the first job
    case 't': return fprintf(out, "%d", (int)((clock_now() - plan->began) / SECOND)) > 0;
    case '%': return fprintf(out, "%%") > 0;
    default: return false;
    }
}

char *pattern_expand(const char *pattern, const struct launch_plan *plan, int rank)
{
    struct text text;
    FILE *out = text_open(&text);
    for (const char *at = pattern; *at; at++)
        if (*at == '%' && print_field(out, at[1], plan, rank))
            at++;
        else
            fputc(*at, out);
    fclose(out);
    return text.characters;
}
