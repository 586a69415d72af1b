// PE 0 sets a flag of PE 1's once there is a file named "stop", and PE 1 resets it. It must stay reset.
#include <shmem.h>
#include <stdio.h>
#include <unistd.h>

static int flag, warm_up;

int main(void)
{
    shmem_init();
    for (int round = 0; round < 3; round++) {
        shmem_int_p(&warm_up, shmem_int_g(&warm_up, !shmem_my_pe()), !shmem_my_pe());
        shmem_barrier_all();
    }
    if (shmem_my_pe() == 0) {
        puts("ready");
        fflush(stdout);
        while (access("stop", F_OK) != 0)
            usleep(10000);
        shmem_int_p(&flag, 1, 1);
        shmem_quiet();
    } else {
        shmem_int_wait_until(&flag, SHMEM_CMP_EQ, 1);
        flag = 0;
    }
    shmem_barrier_all();
    shmem_finalize();
    return flag;
}
