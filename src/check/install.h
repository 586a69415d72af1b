#pragma once

#include "base/status.h"

// Fills the table of api/routes.h with the stand-ins that the settings ask for. The gate must be closed.
status stand_ins_install(void);
