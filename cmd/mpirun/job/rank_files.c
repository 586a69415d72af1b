#include "mpirun/job/rank_files.h"

#include "base/memory.h"
#include "base/text.h"
#include "mpirun/job/patterns.h"
#include "mpirun/process.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct launch_plan *plan;

// By stream.
static struct {
    struct rank_file {
        char *path;
        bool is_within_line;
    } * of_rank; // NULL if the stream has no files
    bool take_all;
    const char *line_pattern; // Hydra's files get its labels
} files[STDERR_FILENO + 1];

// The file is opened each time, since a job may have more ranks than mpirun may have open files.
static status write_file(struct rank_file *to, const char *mode, const char *label, const char *data,
                         size_t bytes)
{
    FILE *file = fopen(to->path, mode);
    for (const char *end = data + bytes, *next; file && data < end; data = next) {
        const char *newline = memchr(data, '\n', (size_t)(end - data));
        next = newline ? newline + 1 : end;
        if (label && !to->is_within_line)
            fputs(label, file);
        fwrite(data, 1, (size_t)(next - data), file);
        to->is_within_line = !newline;
    }
    bool written = file && !ferror(file);
    if (!file || fclose(file) || !written)
        return fail(MPI_ERR_IO, "cannot write to %s: %m", to->path);
    return OK;
}

// As in Open MPI, `name` may end in ":nocopy" or ":nojobid".
static char *path_in_folder(const char *name, int stream, int rank)
{
    const char *words = strcasestr(name, ":no");
    bool files_only = words && strcasestr(words, "nocopy");
    bool with_job = !(words && strcasestr(words, "nojobid"));
    int length = (int)(files_only || !with_job ? (size_t)(words - name) : strlen(name));
    int digits = snprintf(NULL, 0, "%d", plan->rank_count);
    files[stream].take_all = files_only;
    return format_string("%.*s%s/rank.%0*d/%s", length, name, with_job ? "/1" : "", digits, rank,
                         stream == STDOUT_FILENO ? "stdout" : "stderr");
}

static status create_files(int stream, const char *pattern)
{
    const char *folder = plan->options.output_filename;
    if (!pattern && !folder)
        return OK;
    files[stream].of_rank = allocate_zeroed((size_t)plan->rank_count, sizeof(struct rank_file));
    files[stream].take_all = pattern != NULL;
    files[stream].line_pattern = pattern ? plan->options.line_pattern : NULL;
    for (int rank = 0; rank < plan->rank_count; rank++) {
        struct rank_file *file = &files[stream].of_rank[rank];
        file->path = pattern ? pattern_expand(pattern, plan, rank) : path_in_folder(folder, stream, rank);
        make_folders_above(file->path);
        // /dev/stdout may be a log that the shell opened for appending.
        TRY(write_file(file, text_after(file->path, "/dev/std") ? "ae" : "we", NULL, "", 0));
    }
    return OK;
}

status rank_files_create(const struct launch_plan *job_plan)
{
    plan = job_plan;
    TRY(create_files(STDOUT_FILENO, plan->options.stdout_pattern));
    return create_files(STDERR_FILENO, plan->options.stderr_pattern);
}

status rank_files_append(int rank, int stream, const char *data, size_t bytes)
{
    if (!files[stream].of_rank)
        return OK;
    const char *pattern = files[stream].line_pattern;
    SCOPED char *label = pattern ? pattern_expand(pattern, plan, rank) : NULL;
    return write_file(&files[stream].of_rank[rank], "ae", label, data, bytes);
}

bool rank_files_take_all(int stream)
{
    return files[stream].take_all;
}
