#include "mpirun/tree/token.h"

#include "base/memory.h"
#include "boot/private_file.h"
#include "mpirun/plan/host_names.h"
#include "mpirun/protocol/link.h"

#include <sodium/utils.h>
#include <stdio.h>
#include <unistd.h>

static char *path;

const char *token_text(void)
{
    static char digits[TOKEN_DIGITS + 1];
    return sodium_bin2hex(digits, sizeof digits, launch_token, sizeof launch_token);
}

void token_read(const char *file)
{
    char digits[TOKEN_DIGITS + 1] = "";
    const char *host = host_own_name();
    if (file && !private_file_read(file, digits, sizeof digits))
        die("the daemon on %s cannot read %s: %m; set meeting_folder to a folder that all hosts share", host,
            file);
    if ((!file && fread(digits, TOKEN_DIGITS, 1, stdin) != 1) ||
        sodium_hex2bin(launch_token, sizeof launch_token, digits, TOKEN_DIGITS, NULL, NULL, NULL))
        die("the daemon on %s got no secret: the remote shell must pass its standard input on (ssh without "
            "-n)",
            host);
}

status token_write_file(const char *host)
{
    SCOPED char *name = format_string("launch-%s-%d", host, getpid());
    path = private_file_path(name);
    if (!private_file_write(path, token_text()))
        return fail(MPI_ERR_IO, "cannot write %s: %m; set meeting_folder to a folder that all hosts share",
                    path);
    return OK;
}

const char *token_file(void)
{
    return path;
}

void token_remove_file(void)
{
    if (path)
        unlink(path);
}
