// PMIx, which srun --mpi=pmix and Open MPI's mpirun serve. Its library is loaded only under those.
#include "base/dependencies.h"
#include "boot/foreign.h"

#define WITHOUT_PMIX "use srun --mpi=pmi2, plain srun or Dunlin's mpirun"

#if HAVE_PMIX
#include "base/library.h"
#include "base/map.h"
#include "base/settings.h"

#include <pmix.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>

#define PMIX_FUNCTIONS(F)                                                                                    \
    F(PMIx_Init) F(PMIx_Finalize) F(PMIx_Put) F(PMIx_Commit) F(PMIx_Fence_nb) F(PMIx_Get) F(PMIx_Error_string)
LIBRARY_FUNCTIONS(pmix, PMIX_FUNCTIONS);

// The library's macros for its structures call functions that differ between versions, so none is used here.
static const pmix_key_t contact_key = "dunlin.contact";
static pmix_proc_t self;

static status check(const char *call, pmix_status_t code)
{
    return code == PMIX_SUCCESS ? OK
                                : fail(MPI_ERR_OTHER, "%s failed: %s", call, pmix.PMIx_Error_string(code));
}

// Without a time limit, asking for a key that nobody has put may block for good.
static pmix_status_t get(pmix_rank_t rank, const char *key, pmix_value_t **value)
{
    pmix_info_t limit = {.key = PMIX_TIMEOUT,
                         .value = {.type = PMIX_INT, .data.integer = (int)settings.join_timeout}};
    pmix_proc_t owner = self;
    owner.rank = rank;
    return pmix.PMIx_Get(&owner, key, &limit, 1, value);
}

// For keys that every server must give. The library may have to ask for them, so they are not PMIX_OPTIONAL.
static int get_number(pmix_rank_t rank, const char *key)
{
    pmix_value_t *value = NULL;
    bool found = get(rank, key, &value) == PMIX_SUCCESS && value->type == PMIX_UINT32;
    int number = found ? (int)value->data.uint32 : 0;
    free(value);
    return number;
}

static status open_pmix(struct foreign_task *task)
{
    status result = LIBRARY_LOAD(pmix, "libpmix.so.2");
    if (!result)
        result = check("PMIx_Init", pmix.PMIx_Init(&self, NULL, 0));
    if (result)
        return fail(MPI_ERR_OTHER, "the launcher speaks PMIx, but %s; " WITHOUT_PMIX, status_message(result));
    task->rank = (int)self.rank;
    task->size = get_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
    task->local_size = get_number(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE);
    task->job_name = hash_text(0, self.nspace);
    task->app_number = get_number(self.rank, PMIX_APPNUM);
    return OK;
}

static atomic_int fence_outcome;

// Runs on the library's thread.
static void on_fence(pmix_status_t outcome, void *done)
{
    fence_outcome = outcome;
    eventfd_write((int)(intptr_t)done, 1);
}

static status fence(void)
{
    static pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = true}};
    int done = eventfd(0, EFD_CLOEXEC);
    if (done < 0)
        return fail(MPI_ERR_OTHER, "cannot wait for the other ranks: %m");
    pmix_status_t code = pmix.PMIx_Fence_nb(NULL, 0, &collect, 1, on_fence, (void *)(intptr_t)done);
    if (code == PMIX_SUCCESS) {
        await_other_ranks(done, (int)self.rank);
        eventfd_read(done, &(eventfd_t){0});
        code = fence_outcome;
    }
    close(done);
    return code == PMIX_OPERATION_SUCCEEDED ? OK : check("waiting for all ranks in PMIx_Fence", code);
}

static status share(const struct foreign_task *task, char contact[CONTACT_BYTES])
{
    if (*contact)
        TRY(check("PMIx_Put", pmix.PMIx_Put(PMIX_GLOBAL, contact_key,
                                            &(pmix_value_t){.type = PMIX_STRING, .data.string = contact})));
    TRY(check("PMIx_Commit", pmix.PMIx_Commit()));
    TRY(fence());
    if (task->rank == 0)
        return OK;
    pmix_value_t *value = NULL;
    TRY(check("PMIx_Get", get(0, contact_key, &value)));
    if (value->type == PMIX_STRING) {
        snprintf(contact, CONTACT_BYTES, "%s", value->data.string);
        free(value->data.string);
    }
    free(value);
    return OK;
}

// PMIx is closed only once every rank has joined, since a server may forget the contact when rank 0 leaves.
static void close_pmix(UNUSED const struct foreign_task *task)
{
    pmix.PMIx_Finalize(NULL, 0);
}

const struct foreign_launcher pmix_launcher = {.open = open_pmix, .share = share, .joined = close_pmix};

#else

static status refuse(UNUSED struct foreign_task *task)
{
    return fail(MPI_ERR_OTHER, "the launcher speaks PMIx, but Dunlin was built without PMIx; " WITHOUT_PMIX);
}

const struct foreign_launcher pmix_launcher = {.open = refuse};
#endif
