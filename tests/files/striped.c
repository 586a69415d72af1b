// striped FILE [KEY VALUE]...: creates the file with those hints.
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Info hints;
    MPI_File file;
    MPI_Init(&argc, &argv);
    MPI_Info_create(&hints);
    for (int i = 2; i + 1 < argc; i += 2)
        MPI_Info_set(hints, argv[i], argv[i + 1]);
    int result = MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_WRONLY, hints, &file);
    MPI_File_close(&file);
    MPI_Info_free(&hints);
    MPI_Finalize();
    return result != MPI_SUCCESS;
}
