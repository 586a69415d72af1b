// Asks about the part of the hardware that the second argument names.
#include "scenarios.h"

// Prints the rank, the size of its part, and the kind of part.
static void split_by_hardware(void)
{
    char kind[64] = "";
    int part_size = 0, room = sizeof kind, found = 0;
    MPI_Info info;
    MPI_Comm part;
    start();
    MPI_Info_create(&info);
    if (argument)
        MPI_Info_set(info, "mpi_hw_resource_type", argument);
    MPI_Comm_split_type(MPI_COMM_WORLD, argument ? MPI_COMM_TYPE_HW_GUIDED : MPI_COMM_TYPE_HW_UNGUIDED, 0,
                        info, &part);
    if (part != MPI_COMM_NULL)
        MPI_Comm_size(part, &part_size);
    MPI_Info_get_string(info, "mpi_hw_resource_type", &room, kind, &found);
    printf("%d %d %s\n", rank, part_size, kind);
    MPI_Info_free(&info);
}

static void hardware_info(void)
{
    char value[8] = "";
    int room = sizeof value, found = 0;
    MPI_Info info;
    start();
    MPI_Get_hw_resource_info(&info);
    MPI_Info_get_string(info, argument, &room, value, &found);
    puts(found ? value : "absent");
    MPI_Info_free(&info);
}

int main(int argc, char **argv)
{
    (void)argc;
    return play((struct scenario[]){SCENARIO(split_by_hardware), SCENARIO(hardware_info), {0}}, argv);
}
