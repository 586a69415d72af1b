// Asks a Python interpreter in this process where the script is. Without one, nothing here does anything.
#pragma once

#include "base/source.h"

// Finds the interpreter, and registers an atexit function that notes an uncaught exception.
void python_start(void);

// Writes this thread's innermost line outside the installed packages, such as "solve.py:12", or an empty
// string. It never waits for the GIL.
void python_line(char line[SCRIPT_LINE_BYTES]);

// As python_line, without the GIL: for a signal handler, or a thread that is one of several. It is slow, and
// finds nothing from Python 3.13 on.
void python_line_without_lock(char line[SCRIPT_LINE_BYTES]);
