#include "mpirun/job/children.h"

#include <signal.h>
#include <sys/socket.h>

struct list children = EMPTY_LIST(children);

void children_signal(int number)
{
    list_each(link, &children)
        kill(container_of(link, struct child, link)->mpirun.id, number);
}

void children_end(void)
{
    list_each(link, &children)
        shutdown(container_of(link, struct child, link)->socket, SHUT_WR);
    children_signal(SIGCONT);
}
