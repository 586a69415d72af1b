// Published names. Each is an abstract socket of the publisher's mpirun, which tells the port to whoever
// connects. So names need no server and no file, are unique on the host, and vanish with their job.
#pragma once

#include "mpirun/job/reply.h"

void names_publish(const struct requester *requester, const char *name, const char *port);
void names_unpublish(const struct requester *requester, const char *name, const char *port);
void names_look_up(const struct requester *requester, const char *name);
