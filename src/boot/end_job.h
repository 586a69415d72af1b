// Ending all ranks without a failure, as shmem_global_exit(0) does.
#pragma once

// The exit status that stands for this in NOTE_ABORT and PACKET_FAILURE.
enum { ENDS_WITHOUT_FAILURE = -1 };

_Noreturn void boot_end_job(void);
