#pragma once

// For MPI_Finalize, once every rank has reached it. Warns of messages that were never received and of
// requests that were never completed. The job gets one warning of each kind, from the first rank to have one.
void finalize_check(void);
