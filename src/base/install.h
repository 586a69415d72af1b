#pragma once

// The folder that holds this copy of Dunlin's bin/, lib/ and etc/, wherever it has been moved.
const char *install_prefix(void);
