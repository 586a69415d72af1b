// ranks: 2 3 5 8
#include "random_program.h"

TEST(random_programs_get_every_byte_right)
{
    for (int i = 0; i < number_from("SEEDS", 4); i++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        run_program(number_from("FIRST_SEED", 100 * size) + i, comm);
    }
}
