// The thread that serves other ranks' packets while the program computes. It runs while anything retains it.
#pragma once

#include "base/status.h"

status thread_retain(void);
void thread_release(void);
