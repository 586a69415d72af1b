// Reads a hand-written file of lines: with comments, any line ending, and invisible characters.
#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { FILE_MEGABYTES_MAX = 256 };

static status read_text(FILE *file, const char *path, char **text)
{
    size_t bytes = 0;
    for (size_t room = 4096;; room *= 2) {
        if (room > (size_t)FILE_MEGABYTES_MAX << 20)
            return fail(MPI_ERR_ARG, "%s is longer than %d MB", path, FILE_MEGABYTES_MAX);
        *text = reallocate(*text, room + 1, 1);
        bytes += fread(*text + bytes, 1, room - bytes, file);
        (*text)[bytes] = '\0';
        if (ferror(file))
            return fail(MPI_ERR_IO, "cannot read %s: %s", path, strerror(errno));
        if (strlen(*text) < bytes)
            return fail(MPI_ERR_ARG, "%s is not plain text: save it as UTF-8", path);
        if (bytes < room)
            return OK;
    }
}

// Byte-order marks, which `cat` leaves in mid-file too, and the no-break spaces that pasting brings.
static void blank_out_invisibles(char *text)
{
    static const char *const invisibles[] = {"\xef\xbb\xbf", "\xc2\xa0"};
    for (size_t i = 0; i < LENGTH(invisibles); i++)
        for (char *at = text; (at = strstr(at, invisibles[i]));)
            memset(at, ' ', strlen(invisibles[i]));
}

static void cut_comment(char *line)
{
    char quote = 0;
    for (char *at = line; *at; at++) {
        if (*at == quote) {
            quote = 0;
        } else if (!quote && (*at == '"' || *at == '\'')) {
            quote = *at;
        } else if (!quote && *at == '#') {
            *at = '\0';
            return;
        }
    }
}

// Line ends stay, so that lines keep their numbers.
static status blank_out_c_comments(char *text, const char *path)
{
    for (char *at = text; *at; at++) {
        const char *end = NULL;
        if (*at == '#' || text_after(at, "//"))
            end = at + strcspn(at, "\r\n");
        else if (text_after(at, "/*") && (end = strstr(at + 2, "*/")))
            end += 2;
        else if (text_after(at, "/*"))
            return fail(MPI_ERR_ARG, "%s: a comment that starts with /* is not closed", path);
        for (char *blanked = at; end && blanked < end; blanked++)
            if (!strchr("\r\n", *blanked))
                *blanked = ' ';
    }
    return OK;
}

static status read_lines(const char *path, bool has_c_comments, line_handler *handle, void *context)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return fail(MPI_ERR_IO, "cannot read %s: %s", path, strerror(errno));
    SCOPED char *text = NULL;
    status read = read_text(file, path, &text);
    fclose(file);
    TRY(read);

    blank_out_invisibles(text);
    if (has_c_comments)
        TRY(blank_out_c_comments(text, path));
    int number = 0;
    for (char *line = text, *next; *line; line = next) {
        char *end = line + strcspn(line, "\r\n");
        next = end + (text_after(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        number++;
        cut_comment(line);
        line = text_trim(line);
        if (*line) {
            SCOPED char *where = format_string("%s, line %d", path, number);
            TRY(handle(context, line, where));
        }
    }
    return OK;
}

status text_read_lines(const char *path, line_handler *handle, void *context)
{
    return read_lines(path, false, handle, context);
}

status text_read_lines_with_c_comments(const char *path, line_handler *handle, void *context)
{
    return read_lines(path, true, handle, context);
}
