#include "mpirun/tree/gathering.h"

#include <stdlib.h>

static struct list gatherings = EMPTY_LIST(gatherings);

static void finish(struct trigger *deadline)
{
    struct gathering *gathering = container_of(deadline, struct gathering, deadline);
    trigger_cancel(deadline);
    list_remove(&gathering->link);
    gathering->done(gathering);
    reply_free(&gathering->sum);
    free(gathering);
}

void gathering_begin(struct gathering *gathering, double seconds)
{
    list_append(&gatherings, &gathering->link);
    gathering->deadline.run = finish;
    trigger_after(&gathering->deadline, seconds);
}

bool gathering_take(const struct tree_packet *reply)
{
    list_each(link, &gatherings) {
        struct gathering *gathering = container_of(link, struct gathering, link);
        if (gathering->serial != reply->value)
            continue;
        reply_merge(&gathering->sum, reply->data, reply->bytes);
        gathering->answered += 1 + reply->rank;
        if (gathering->answered >= gathering->hosts)
            finish(&gathering->deadline);
        return true;
    }
    return false;
}
