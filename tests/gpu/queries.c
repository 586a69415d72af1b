// Prints what each way of asking says about GPU memory.
#include <dlfcn.h>
#include <link.h>
#include <mpi-ext.h>
#include <stdio.h>
#include <string.h>

static void print_kinds(const char *label, MPI_Info info)
{
    char kinds[256] = "";
    int room = sizeof kinds, found = 0;
    MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &room, kinds, &found);
    printf("%s=%s\n", label, kinds);
    MPI_Info_free(&info);
}

static void print_world_kinds(const char *label)
{
    MPI_Info info;
    MPI_Comm_get_info(MPI_COMM_WORLD, &info);
    print_kinds(label, info);
}

static void print_session_kinds(void)
{
    MPI_Info info;
    MPI_Session session;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_memory_alloc_kinds", "cuda:device,rocm");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    print_kinds("session", info);
    MPI_Session_finalize(&session);
}

// While the bookmark is last, a buffer costs one branch.
static void print_last_library(void)
{
    const struct link_map *last = _r_debug.r_map;
    while (last->l_next)
        last = last->l_next;
    printf("last=%s\n", basename(last->l_name));
}

int main(void)
{
    int value = 0, cuda = -1, hip = -1;
    MPI_Init(NULL, NULL);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    print_last_library();
    print_world_kinds("before");
    printf("loaded=%d\n", dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) != NULL);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &cuda);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &hip);
    printf("built=%d\ncuda=%d,%d\nrocm=%d,%d\n", MPIX_CUDA_AWARE_SUPPORT, MPIX_Query_cuda_support(), cuda,
           MPIX_Query_rocm_support(), hip);
    print_world_kinds("after");
    print_session_kinds();
    MPI_Finalize();
    return 0;
}
