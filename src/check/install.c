// The order of the stand-ins. A call passes through them from the last to the first.
#include "check/install.h"

#include "api/routes.h"
#include "base/settings.h"
#include "check/buffering.h"
#include "check/replay.h"

status stand_ins_install(void)
{
    if (settings.shuffle)
        shuffle_install();
    if (*settings.record || *settings.replay)
        TRY(replay_install());
    if (settings.check) {
        buffering_install();
        check_install();
    }
    if (job.profile)
        routes_measure();
    return OK;
}
