// The functions of libmpicxx.so.12.
#include "abi/cxx/objects.h"

void init(void) MANGLED("_ZN3MPI4InitEv");
void init_with_arguments(int *argc, char ***argv) MANGLED("_ZN3MPI4InitERiRPPc");
int init_thread(int required) MANGLED("_ZN3MPI11Init_threadEi");
int init_thread_with_arguments(int *argc, char ***argv, int required) MANGLED("_ZN3MPI11Init_threadERiRPPci");
void finalize(void) MANGLED("_ZN3MPI8FinalizeEv");
bool is_initialized(void) MANGLED("_ZN3MPI14Is_initializedEv");
bool is_finalized(void) MANGLED("_ZN3MPI12Is_finalizedEv");
void get_processor_name(char *name, int *length) MANGLED("_ZN3MPI18Get_processor_nameEPcRi");
double wall_time(void) MANGLED("_ZN3MPI5WtimeEv");
double wall_tick(void) MANGLED("_ZN3MPI5WtickEv");
void raise_on_comm(const struct cxx_object *comm, int code) MANGLED("_ZNK3MPI4Comm15Call_errhandlerEi");
void raise_on_world(int code) MANGLED("_ZN3MPI23MPIR_Call_world_errhandEi");

void init(void)
{
    MPI_Init(NULL, NULL);
}

void init_with_arguments(int *argc, char ***argv)
{
    MPI_Init(argc, argv);
}

int init_thread_with_arguments(int *argc, char ***argv, int required)
{
    int provided = MPI_THREAD_SINGLE;
    MPI_Init_thread(argc, argv, required, &provided);
    return provided;
}

int init_thread(int required)
{
    return init_thread_with_arguments(NULL, NULL, required);
}

void finalize(void)
{
    MPI_Finalize();
}

bool is_initialized(void)
{
    int flag = 0;
    MPI_Initialized(&flag);
    return flag;
}

bool is_finalized(void)
{
    int flag = 0;
    MPI_Finalized(&flag);
    return flag;
}

void get_processor_name(char *name, int *length)
{
    MPI_Get_processor_name(name, length);
}

double wall_time(void)
{
    return MPI_Wtime();
}

double wall_tick(void)
{
    return MPI_Wtick();
}

void raise_on_comm(const struct cxx_object *comm, int code)
{
    MPI_Comm_call_errhandler(comm->Comm, code);
}

void raise_on_world(int code)
{
    MPI_Comm_call_errhandler(MPI_COMM_WORLD, code);
}
