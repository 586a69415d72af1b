// The hints striping_unit and striping_factor on Lustre, where a file's stripes are fixed when it is created.
#pragma once

#include "comm/info.h"

// Flags to add to O_CREAT. On Lustre they leave a new file without stripes, and elsewhere they do nothing.
int striping_open_flags(const struct info *hints);

// Gives such a file its stripes. A file that has some keeps them.
void striping_apply(int descriptor, const struct info *hints);
