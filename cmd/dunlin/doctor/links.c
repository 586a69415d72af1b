// Latency and bandwidth between pairs of hosts, and which pairs are slow.
#include "base/memory.h"
#include "dunlin/doctor/checks.h"
#include "dunlin/doctor/findings.h"

enum { ALL_PAIRS_UP_TO = 8, LISTED_MAX = 10, CONFIRMED_MAX = 16, SECOND_CHANCES = 2 };

struct speed {
    double microseconds, megabytes; // one-way latency of 8 bytes; MB/s in the slower direction
};

// The reference speed, where no measured link is better.
static const struct speed gigabit = {100, 110};

#define CHECK_THE_PATH                                                                                       \
    "Check the speed and the errors of the adapter (`ethtool INTERFACE`, `ip -s link`, `ibstat`), its "      \
    "cable "                                                                                                 \
    "and its switch port, and whether another job is running. If a faster network exists, name it with "     \
    "--mca tcp_if_include."

static const struct finding_kind slow_host = {WARNING, "every link of this host is slow", CHECK_THE_PATH},
                                 slow_link = {WARNING, "a link is slow", CHECK_THE_PATH};

static const char *const on_two_cores[] = {"--bind-to=core", NULL};

struct links {
    struct trial *trials;
    int count;
    struct speed usual;
};

// ---- Speeds

static bool speed_of(const struct trial *trial, struct speed *speed)
{
    return json_unpack(json_array_get(trial->records, 0), "{sF sF}", "microseconds", &speed->microseconds,
                       "megabytes", &speed->megabytes) == 0;
}

static const char *speed_text(struct speed speed, char text[static 64])
{
    snprintf(text, 64, "%.*f us, %.*f MB/s", speed.microseconds < 10 ? 2 : 0, speed.microseconds,
             speed.megabytes < 10, speed.megabytes);
    return text;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// One bad host in three spoils most links, so the better quartile is taken and not the median. Returns how
// many links were measured.
static int find_usual(struct links *links)
{
    SCOPED double *times = allocate_zeroed((size_t)links->count + 1, sizeof *times);
    SCOPED double *rates = allocate_zeroed((size_t)links->count + 1, sizeof *rates);
    size_t measured = 0;
    for (int i = 0; i < links->count; i++) {
        struct speed speed;
        if (speed_of(&links->trials[i], &speed)) {
            times[measured] = speed.microseconds;
            rates[measured++] = speed.megabytes;
        }
    }
    qsort(times, measured, sizeof *times, ascending);
    qsort(rates, measured, sizeof *rates, ascending);
    if (measured)
        links->usual = (struct speed){times[measured / 4], rates[measured - 1 - measured / 4]};
    return (int)measured;
}

static bool lags(struct speed speed, struct speed usual)
{
    return speed.megabytes < usual.megabytes / 3 || speed.microseconds > usual.microseconds * 10;
}

static bool is_slow(const struct links *links, const struct trial *trial)
{
    struct speed speed;
    return trial->host_count == 2 && speed_of(trial, &speed) &&
           (lags(speed, links->usual) || lags(speed, gigabit));
}

// ---- Measuring

static bool are_connected(const struct checked_host *a, const struct checked_host *b)
{
    return !json_object_get(a->unreachable, b->host->name) && !json_object_get(b->unreachable, a->host->name);
}

// In a large cluster: neighbours in the list, which mostly share a switch, and opposites, which do not.
static bool is_sampled(int distance, int count)
{
    return count <= ALL_PAIRS_UP_TO || distance == 1 || distance == count - 1 || distance == count / 2;
}

static void add_link(struct links *links, struct checked_host *const ends[2], int host_count)
{
    links->trials = room_for_one_more(links->trials, links->count, sizeof *links->trials);
    links->trials[links->count++] =
        (struct trial){.task = "link",
                       .hosts = duplicate(ends, 2 * sizeof(struct checked_host *)),
                       .host_count = host_count,
                       .ranks_each = 2 / host_count,
                       .options = host_count == 1 ? on_two_cores : NULL};
}

static void choose_links(struct links *links, struct checked_host **hosts, int count)
{
    if (count == 1)
        add_link(links, (struct checked_host *[]){hosts[0], NULL}, 1);
    for (int distance = 1; distance < count; distance++)
        for (int i = 0; is_sampled(distance, count) && i + distance < count; i++)
            if (are_connected(hosts[i], hosts[i + distance]))
                add_link(links, (struct checked_host *[]){hosts[i], hosts[i + distance]}, 2);
}

// A link may have been slow only because it shared a switch's uplink with another trial, or a CPU with
// other work.
static void measure_slow_ones_alone(const struct links *links)
{
    int confirmed = 0;
    for (int i = 0; i < links->count && confirmed < CONFIRMED_MAX; i++) {
        if (is_slow(links, &links->trials[i])) {
            trial_reset(&links->trials[i]);
            trials_run(&links->trials[i], 1, "measuring slow links again");
            confirmed += is_slow(links, &links->trials[i]);
        }
    }
}

// ---- Reporting

// Returns the host's first link if it has several and all are slow, which puts the fault on the host.
static const struct trial *blames(const struct links *links, const struct checked_host *host)
{
    const struct trial *first = NULL;
    int slow = 0;
    for (const struct trial *trial = links->trials; trial < links->trials + links->count; trial++) {
        if (trial->hosts[0] != host && trial->hosts[1] != host)
            continue;
        if (!is_slow(links, trial))
            return NULL;
        first = slow++ ? first : trial;
    }
    return slow > 1 ? first : NULL;
}

static void report_slow(const struct links *links, const struct finding_kind *kind, const char *subject,
                        const struct trial *trial)
{
    struct speed speed = {0};
    char text[64], usual[64];
    speed_of(trial, &speed);
    if (lags(speed, links->usual))
        findings_add(kind, subject, "%s, against the usual %s", speed_text(speed, text),
                     speed_text(links->usual, usual));
    else
        findings_add(kind, subject, "%s, which is less than a gigabit network gives",
                     speed_text(speed, text));
}

static void report_link(const struct links *links, const struct trial *trial)
{
    SCOPED char *name = trial_name(trial);
    if (!trial->succeeded)
        diagnose_failure(trial);
    else if (is_slow(links, trial) && !blames(links, trial->hosts[0]) && !blames(links, trial->hosts[1]))
        report_slow(links, &slow_link, name, trial);
}

// Prints every link of a small cluster, and only the first slow ones of a large one.
static void list_links(const struct links *links)
{
    int listed = 0;
    for (int i = 0; i < links->count && listed < LISTED_MAX; i++) {
        const struct trial *trial = &links->trials[i];
        bool slow = is_slow(links, trial);
        struct speed speed;
        if (speed_of(trial, &speed) && (slow || links->count <= LISTED_MAX)) {
            SCOPED char *name = trial_name(trial);
            char text[64];
            printf("         %s: %s%s\n", name, speed_text(speed, text), slow ? " (slow)" : "");
            listed++;
        }
    }
}

static void print_summary(const struct links *links, int measured)
{
    char text[64];
    if (measured == 0) {
        puts("links:   none could be measured");
    } else if (links->count == 1) {
        SCOPED char *name = trial_name(links->trials);
        printf("links:   %s%s: %s\n", links->trials->host_count == 1 ? "within " : "", name,
               speed_text(links->usual, text));
    } else {
        printf("links:   %d of %d measured; usually %s\n", measured, links->count,
               speed_text(links->usual, text));
        list_links(links);
    }
}

void check_links(struct checked_host **hosts, int count)
{
    struct links links = {0};
    choose_links(&links, hosts, count);
    trials_run(links.trials, links.count, "measuring links");
    find_usual(&links);
    for (int chance = 0; chance < SECOND_CHANCES; chance++)
        measure_slow_ones_alone(&links);
    print_summary(&links, find_usual(&links));

    for (int i = 0; i < count; i++) {
        const struct trial *example = blames(&links, hosts[i]);
        if (example)
            report_slow(&links, &slow_host, hosts[i]->host->name, example);
    }
    for (int i = 0; i < links.count; i++)
        report_link(&links, &links.trials[i]);
    for (int i = 0; i < links.count; i++) {
        trial_reset(&links.trials[i]);
        free(links.trials[i].hosts);
    }
    free(links.trials);
}
