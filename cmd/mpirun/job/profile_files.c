#include "mpirun/job/profile_files.h"

#include "base/clock.h"
#include "base/install.h"
#include "base/memory.h"
#include "base/settings.h"
#include "boot/protocol.h"
#include "mpirun/job/output.h"
#include "mpirun/job/spawned.h"
#include "mpirun/text.h"
#include "mpirun/words.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// The mpiruns of spawned jobs inherit the epoch in this variable, and the paths in report_file.variable.
#define EPOCH_VARIABLE "DUNLIN_JOB_EPOCH"

struct report_file {
    const char *setting, *variable;
    const char *path;
    int descriptor; // -1 if it is not wanted
    struct stat facts;
    bool failed;
};

static struct report_file page = {"profile", "DUNLIN_JOB_PROFILE", .descriptor = -1};
static struct report_file trace = {"trace", "DUNLIN_JOB_TRACE", .descriptor = -1};
static int64_t epoch;
static bool announces;

static bool is_spawned(void)
{
    return *spawned_parent_port();
}

static const char *from_parent(const char *variable)
{
    const char *value = getenv(variable);
    return value ? value : "";
}

// The cause is taken from errno.
static status cannot_write(const struct report_file *file)
{
    return fail(MPI_ERR_IO, "cannot write the %s %s: %m", file->setting, file->path);
}

static void give_up(struct report_file *file)
{
    file->failed = true;
    output_say("%s", status_message(cannot_write(file)));
}

// A fragment goes in one write, so that another mpirun's fragment cannot come in between.
static void append(struct report_file *file, const char *data, size_t bytes)
{
    while (bytes > 0 && file->descriptor >= 0 && !file->failed) {
        ssize_t written = write(file->descriptor, data, bytes);
        if (written < 0) {
            give_up(file);
            return;
        }
        data += written;
        bytes -= (size_t)written;
    }
}

// Each '<' is escaped, so that no name from the program can close the script element.
static void append_fragment(const char *json, size_t bytes)
{
    struct text text;
    FILE *out = text_open(&text);
    fputs("<script type=\"application/json\">", out);
    for (size_t i = 0; i < bytes; i++)
        if (json[i] == '<')
            fputs("\\u003c", out);
        else
            putc_unlocked(json[i], out);
    fputs("</script>\n", out);
    fclose(out);
    append(&page, text.characters, text.bytes);
    free(text.characters);
}

static void append_json(json_t *fragment)
{
    SCOPED char *json = json_dumps(fragment, JSON_COMPACT);
    json_decref(fragment);
    if (json)
        append_fragment(json, strlen(json));
}

// An mpirun that a rank runs has the job's settings in its environment, but these files are not its own.
static const char *chosen_path(const struct report_file *file)
{
    const struct setting *setting = setting_find(file->setting);
    if (is_spawned())
        return from_parent(file->variable);
    bool inherited = getenv(SOCKET_VARIABLE) && setting->source && text_after(setting->source, "DUNLIN_");
    return inherited ? "" : *(const char **)setting->value;
}

// The file's first bytes decide, since on some file systems every file is executable.
static bool is_program(const char *path)
{
    struct stat facts;
    FILE *in = stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? fopen(path, "re") : NULL;
    if (!in)
        return false;
    char start[5] = "";
    bool has_start = fgets(start, sizeof start, in);
    fclose(in);
    return has_start && (text_after(start, ELFMAG) || text_after(start, "#!"));
}

static status open_file(struct report_file *file)
{
    file->path = chosen_path(file);
    setenv(file->variable, file->path, true);
    if (!*file->path)
        return OK;
    // An option or a program in this place means that the user left out the file's name.
    if (*file->path == '-' || is_program(file->path))
        return fail(MPI_ERR_ARG, "--%s needs the name of a file to write, and %s is %s", file->setting,
                    file->path, *file->path == '-' ? "an option" : "a program");
    file->descriptor = open(file->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file->descriptor < 0 || fstat(file->descriptor, &file->facts))
        return cannot_write(file);
    return OK;
}

static status begin_file(const struct report_file *file, const char *head)
{
    if (file->descriptor >= 0 && ((S_ISREG(file->facts.st_mode) && ftruncate(file->descriptor, 0)) ||
                                  dprintf(file->descriptor, "%s", head) < 0))
        return cannot_write(file);
    return OK;
}

static status begin_page(void)
{
    SCOPED char *path = format_string("%s/share/dunlin/profile.html", install_prefix());
    SCOPED char *head = NULL;
    FILE *in = fopen(path, "re");
    bool complete = in && getdelim(&head, &(size_t){0}, '\0', in) > 0;
    status result = complete ? begin_file(&page, head) : fail(MPI_ERR_IO, "cannot read %s: %m", path);
    if (in)
        fclose(in);
    return result;
}

status profile_files_open(bool quiet)
{
    announces = !quiet && !is_spawned();
    TRY(open_file(&page));
    TRY(open_file(&trace));
    if (is_spawned()) {
        epoch = strtoll(from_parent(EPOCH_VARIABLE), NULL, 10);
        return OK;
    }
    if (S_ISREG(page.facts.st_mode) && page.facts.st_dev == trace.facts.st_dev &&
        page.facts.st_ino == trace.facts.st_ino)
        return fail(MPI_ERR_ARG, "the profile and the trace cannot both be %s", trace.path);
    epoch = clock_of_day();
    SCOPED char *digits = format_string("%" PRId64, epoch);
    setenv(EPOCH_VARIABLE, digits, true);
    if (page.descriptor >= 0)
        TRY(begin_page());
    return begin_file(&trace, "[\n");
}

bool profile_files_are_open(void)
{
    return page.descriptor >= 0 || trace.descriptor >= 0;
}

// Gives each program's name, and how many ranks run it.
static json_t *list_programs(const struct launch *launch)
{
    json_t *programs = json_array();
    for (int app = 0, rank = 0; app < launch->facts.app_count; app++) {
        int first = rank;
        while (rank < launch->facts.rank_count && launch->ranks[rank].app == app)
            rank++;
        json_t *name = json_printable(duplicate_string(basename(launch->apps[app].argv[0])), false);
        if (rank > first)
            json_array_append_new(programs, json_pack("[Oi]", name, rank - first));
        json_decref(name);
    }
    return programs;
}

void profile_files_add_launch(struct launch *launch)
{
    struct launch_facts *facts = &launch->facts;
    facts->epoch = epoch;
    facts->is_profiled = page.descriptor >= 0;
    facts->trace_share = trace.descriptor >= 0 ? settings.trace_limit / facts->rank_count + 1 : 0;
    if (!facts->is_profiled)
        return;
    SCOPED_STRINGS words = {0};
    for (int i = 0; i < facts->app_count; i++) {
        if (i > 0)
            words_add(&words, ":");
        words_add_all(&words, launch->apps[i].argv);
    }
    append_json(json_pack("{ss sI si so so sI ss}", "kind", "launch", "id", (json_int_t)facts->job_id, "size",
                          facts->rank_count, "command", json_printable(words_join(&words, ' '), true),
                          "programs", list_programs(launch), "epoch", (json_int_t)(epoch / MILLISECOND),
                          "version", DUNLIN_VERSION));
}

void profile_files_take(const struct tree_packet *packet)
{
    if (packet->kind == PACKET_TRACE)
        append(&trace, packet->data, packet->bytes);
    else
        append_fragment(packet->data, packet->bytes);
}

void profile_files_add_failure(const char *report)
{
    if (page.descriptor >= 0 && *report && !is_spawned())
        append_json(json_pack("{ss so}", "kind", "failure", "report",
                              json_printable(duplicate_string(report), true)));
}

// A network file system may report a failed write only when the file is closed.
static bool close_file(struct report_file *file, const char *hint)
{
    if (file->descriptor < 0)
        return true;
    if (close(file->descriptor) && !file->failed)
        give_up(file);
    file->descriptor = -1;
    if (!file->failed && announces)
        output_say("the %s is in %s%s", file->setting, file->path, hint);
    return !file->failed;
}

bool profile_files_close(int exit_status)
{
    // Each event so far has a comma after it.
    static const char last_event[] =
        "{\"ph\":\"M\",\"name\":\"trace_complete\",\"pid\":1000000,\"args\":{}}\n]\n";
    if (profile_files_are_open() && !is_spawned()) {
        append_json(json_pack("{ss si}", "kind", "end", "status", exit_status));
        append(&trace, last_event, strlen(last_event));
    }
    bool page_is_whole = close_file(&page, "");
    return close_file(&trace, "; open it at ui.perfetto.dev") && page_is_whole;
}
