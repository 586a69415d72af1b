#include "base/kernel_file.h"

#include "base/text.h"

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

int kernel_numa_node(const char *device)
{
    int node = -1;
    return text_to_int(kernel_file_read("%s/numa_node", device).text, 0, INT32_MAX, &node) ? node : -1;
}
