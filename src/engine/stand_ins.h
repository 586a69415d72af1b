#pragma once

#include "base/settings.h"
#include "boot/boot.h"

// Whether an option puts stand-ins in the table of api/routes.h. They keep state for the whole process, which
// therefore has one worker.
static inline bool calls_have_stand_ins(void)
{
    return job.profile || settings.check || settings.shuffle || *settings.record || *settings.replay;
}
