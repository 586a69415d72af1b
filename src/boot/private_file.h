// Passes a secret to other hosts where the launcher cannot: a file that only the user can read, in a shared
// folder.
#pragma once

#include "base/compiler.h"

// In the folder of the setting meeting_folder, or the home directory. The caller frees it.
char *private_file_path(const char *name);

// Both set errno if they fail. A reader sees all of the text or no file, and only if the user owns it.
bool private_file_write(const char *path, const char *text);
bool private_file_read(const char *path, char *text, size_t room);
