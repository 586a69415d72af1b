#include "base/kernel_file.h"

#include "base/memory.h"

#include <stdio.h>
#include <string.h>

struct kernel_line kernel_file_read(const char *path_format, ...)
{
    SCOPED char *path = NULL;
    FORMAT_ARGUMENTS(path, path_format);
    struct kernel_line line = {""};
    FILE *file = fopen(path, "re");
    if (!file)
        return line;
    line.text[fgets(line.text, sizeof line.text, file) ? strcspn(line.text, "\n") : 0] = '\0';
    fclose(file);
    return line;
}
