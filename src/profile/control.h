#pragma once

// MPI_Pcontrol: level 0 pauses the profile, and a higher one resumes it. It takes the lock itself.
void profile_control(int level);
