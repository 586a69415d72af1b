#include "mpirun/job/rank_files.h"

#include "base/memory.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static char *file_folder;
static int rank_digits;
static bool files_only;

static char *rank_folder(int rank)
{
    return format_string("%s/rank.%0*d", file_folder, rank_digits, rank);
}

// The file is opened each time, since a job may have more ranks than mpirun may have open files.
static status write_file(int rank, const char *stream, const char *mode, const char *data, size_t bytes)
{
    SCOPED char *folder = rank_folder(rank), *path = format_string("%s/%s", folder, stream);
    FILE *file = fopen(path, mode);
    bool written = file && fwrite(data, 1, bytes, file) == bytes;
    if (!file || fclose(file) || !written)
        return fail(MPI_ERR_IO, "cannot write to %s: %m", path);
    return OK;
}

static void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    mkdir(path, 0777);
}

// The two words that may follow a colon are Open MPI's.
status rank_files_create(const char *name, int rank_count)
{
    if (!name)
        return OK;
    const char *words = strcasestr(name, ":no");
    files_only = words && strcasestr(words, "nocopy");
    bool with_job = !(words && strcasestr(words, "nojobid"));
    int length = (int)(files_only || !with_job ? (size_t)(words - name) : strlen(name));
    file_folder = format_string("%.*s%s", length, name, with_job ? "/1" : "");
    rank_digits = snprintf(NULL, 0, "%d", rank_count);
    for (int rank = 0; rank < rank_count; rank++) {
        SCOPED char *folder = rank_folder(rank);
        make_folders(folder);
        TRY(write_file(rank, "stdout", "we", "", 0));
        TRY(write_file(rank, "stderr", "we", "", 0));
    }
    return OK;
}

status rank_files_append(int rank, const char *stream, const char *data, size_t bytes)
{
    return file_folder ? write_file(rank, stream, "ae", data, bytes) : OK;
}

bool rank_files_take_all(void)
{
    return files_only;
}
