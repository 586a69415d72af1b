// The functions of libmpi_cxx.so.40.
#include "abi/cxx/objects.h"

typedef void cxx_reduction(const void *in, void *inout, int count, const struct cxx_object *type);

void construct_comm(struct cxx_object *comm) MANGLED("_ZN3MPI4CommC2Ev");
void copy_comm(struct cxx_object *comm, const struct cxx_object *other)
    MANGLED("_ZN3MPI4CommC2ERKNS_9Comm_NullE");
void free_datatype(struct cxx_object *type) MANGLED("_ZN3MPI8Datatype4FreeEv");
void free_window(struct cxx_object *window) MANGLED("_ZN3MPI3Win4FreeEv");
void close_file(struct cxx_object *file) MANGLED("_ZN3MPI4File5CloseEv");
void initialize_intercepts(void) MANGLED("_ZN3MPI20InitializeInterceptsEv");

extern const struct cxx_object any_datatype __asm__("_ZN3MPI3INTE");

// MPI::Comm is abstract, so the derived class's constructor sets the methods.
void construct_comm(struct cxx_object *comm)
{
    comm->Comm = MPI_COMM_NULL;
}

void copy_comm(struct cxx_object *comm, const struct cxx_object *other)
{
    comm->Comm = other->Comm;
}

void free_datatype(struct cxx_object *type)
{
    MPI_Type_free(&type->Datatype);
}

void free_window(struct cxx_object *window)
{
    MPI_Win_free(&window->Win);
}

void close_file(struct cxx_object *file)
{
    MPI_File_close(&file->File);
}

// MPI::Init calls this to set up MPI::ERRORS_THROW_EXCEPTIONS, which Dunlin does not have.
void initialize_intercepts(void)
{
}

EXPORT void ompi_mpi_cxx_op_intercept(const void *in, void *inout, const int *count, const MPI_Datatype *type,
                                      cxx_reduction *function)
{
    function(in, inout, *count, &(struct cxx_object){any_datatype.methods, .Datatype = *type});
}
