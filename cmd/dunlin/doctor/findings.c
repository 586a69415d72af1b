#include "dunlin/doctor/findings.h"

#include "base/memory.h"
#include "mpirun/words.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { NAMED_MAX = 200, WITH_EVIDENCE_MAX = 3, EVIDENCE_LINES_MAX = 6, COLUMNS = 100 };

static struct finding {
    const struct finding_kind *kind;
    struct strings subjects, evidence;
} * findings;
static int finding_count, printed[SEVERITIES];

static struct finding *finding_of(const struct finding_kind *kind)
{
    for (int i = 0; i < finding_count; i++)
        if (findings[i].kind == kind)
            return &findings[i];
    findings = room_for_one_more(findings, finding_count, sizeof *findings);
    findings[finding_count] = (struct finding){.kind = kind};
    return &findings[finding_count++];
}

static bool is_in_word(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

// A host's name may be as short as "a".
static bool mentions(const char *line, const char *subject)
{
    for (const char *found = line; (found = strstr(found, subject)); found++)
        if ((found == line || !is_in_word(found[-1])) && !is_in_word(found[strlen(subject)]))
            return true;
    return false;
}

void findings_add(const struct finding_kind *kind, const char *subject, const char *evidence, ...)
{
    struct finding *finding = finding_of(kind);
    words_add(&finding->subjects, "%s", subject);
    if (finding->subjects.count > WITH_EVIDENCE_MAX)
        return;
    SCOPED char *text = NULL;
    FORMAT_ARGUMENTS(text, evidence);
    SCOPED_STRINGS lines = text_split(text, "\n");
    for (int i = 0; i < smaller(lines.count, EVIDENCE_LINES_MAX); i++) {
        bool unclear = i == 0 && !mentions(lines.items[i], subject);
        words_add(&finding->evidence, "%s%s%s", unclear ? subject : "", unclear ? ": " : "", lines.items[i]);
    }
}

// Puts `joint` and a space or a new line between the pieces.
static void print_wrapped(const char *label, char *const *pieces, int count, const char *joint)
{
    int column = printf("  %-6s", label), indent = column;
    for (int i = 0; i < count; i++) {
        if (i > 0 && column + (int)strlen(pieces[i]) >= COLUMNS)
            column = printf("\n%*s", indent, "") - 1;
        column += printf(" %s%s", pieces[i], i + 1 < count ? joint : "\n");
    }
}

static void print_finding(const struct finding *finding)
{
    const struct finding_kind *kind = finding->kind;
    printf("%s: %s\n", kind->severity == PROBLEM ? "PROBLEM" : "warning", kind->what);
    print_wrapped("where:", finding->subjects.items, (int)smaller(finding->subjects.count, NAMED_MAX), ",");
    if (finding->subjects.count > NAMED_MAX)
        printf("%9sand %d more\n", "", finding->subjects.count - NAMED_MAX);
    for (int i = 0; i < finding->evidence.count; i++)
        printf("  %-6s %s\n", i ? "" : "seen:", finding->evidence.items[i]);
    SCOPED_STRINGS words = text_split(kind->mend, " ");
    print_wrapped("mend:", words.items, words.count, "");
}

void findings_print(void)
{
    for (struct finding *finding = findings; finding < findings + finding_count; finding++) {
        print_finding(finding);
        printed[finding->kind->severity]++;
        strings_free(&finding->subjects);
        strings_free(&finding->evidence);
    }
    finding_count = 0;
}

int findings_count(enum doctor_severity severity)
{
    return printed[severity];
}
