#include "boot/private_file.h"

#include "base/memory.h"
#include "base/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

char *private_file_path(const char *name)
{
    const char *folder = *settings.meeting_folder ? settings.meeting_folder : getenv("HOME");
    return format_string("%s/.dunlin-%s", folder ? folder : ".", name);
}

bool private_file_write(const char *path, const char *text)
{
    SCOPED char *draft = format_string("%s.XXXXXX", path);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return false;
    bool written = dprintf(file, "%s", text) >= 0;
    if (close(file) == 0 && written && rename(draft, path) == 0)
        return true;
    int error = errno;
    unlink(draft);
    errno = error;
    return false;
}

bool private_file_read(const char *path, char *text, size_t room)
{
    // NFS remembers that a file was missing until its folder is opened again.
    SCOPED char *folder = duplicate_string(path);
    int opened = open(dirname(folder), O_RDONLY | O_CLOEXEC);
    if (opened >= 0)
        close(opened);

    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0)
        return false;
    struct stat facts;
    bool trusted =
        fstat(file, &facts) == 0 && facts.st_uid == geteuid() && !(facts.st_mode & (S_IRWXG | S_IRWXO));
    ssize_t got = trusted ? read(file, text, room - 1) : -1;
    int error = trusted ? errno : EPERM;
    close(file);
    text[larger(got, 0)] = '\0';
    errno = error;
    return got >= 0;
}
