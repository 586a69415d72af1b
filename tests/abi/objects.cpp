// Uses MPI-2's C++ bindings. It is built with Open MPI's or MPICH's own compiler wrapper.
#include <cstdio>
#include <mpi.h>

#ifdef OPEN_MPI
static void multiply(const void *in, void *inout, int count, const MPI::Datatype &type)
{
    for (int i = 0; i < count && type.Get_size() == sizeof(int); i++)
        static_cast<int *>(inout)[i] *= static_cast<const int *>(in)[i];
}

// Not inlined, so that its calls are virtual.
__attribute__((noinline)) static int product(const MPI::Intracomm &comm, int factor)
{
    MPI::Op op;
    op.Init(multiply, true);
    comm.Allreduce(MPI::IN_PLACE, &factor, 1, MPI::INT, op);
    op.Free();
    MPI::Datatype pair = MPI::INT.Create_contiguous(2);
    pair.Free();
    return factor;
}
#else
static int product(const MPI::Intracomm &, int factor)
{
    MPI::COMM_WORLD.Allreduce(MPI::IN_PLACE, &factor, 1, MPI::INT, MPI::PROD);
    return factor;
}
#endif

int main(int argc, char **argv)
{
    MPI::Init(argc, argv);
    std::printf("%d\n", product(MPI::COMM_WORLD, MPI::COMM_WORLD.Get_rank() + 2));
    MPI::Finalize();
}
