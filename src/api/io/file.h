// Checks that the file calls share.
#pragma once

#include "io/file.h"

status check_file_allows(const struct file *file, bool writing);

// For what a sequential file does not have: offsets, an individual pointer, seeking and a size to set.
status check_not_sequential(const struct file *file);
