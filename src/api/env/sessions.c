// Inquiries about sessions and process sets.
#include "api/calls.h"
#include "api/env/init.h"
#include "api/strings.h"
#include "comm/session.h"

#include <strings.h>

enum { PSET_WORLD, PSET_SELF, PSETS };
static const char *const pset_names[PSETS] = {"mpi://WORLD", "mpi://SELF"};

status api_session_get_info(struct session *session, struct info **info_used)
{
    *info_used = info_duplicate(session->hints);
    return OK;
}

status api_session_get_num_psets(UNUSED struct session *session, UNUSED struct info *info, int *npset_names)
{
    *npset_names = PSETS;
    return OK;
}

status api_session_get_nth_pset(UNUSED struct session *session, UNUSED struct info *info, int n,
                                int *pset_len, char *pset_name)
{
    if (n < 0 || n >= PSETS)
        return fail(MPI_ERR_ARG, "there is no process set %d; they are 0 to %d", n, PSETS - 1);
    return give_sized_string(pset_names[n], pset_name, pset_len);
}

status pset_find(const char *name, process_id *first, int *size)
{
    bool world = strcasecmp(name, pset_names[PSET_WORLD]) == 0;
    if (!world && strcasecmp(name, pset_names[PSET_SELF]) != 0)
        return fail(MPI_ERR_ARG, "there is no process set '%s'; there are %s and %s", name,
                    pset_names[PSET_WORLD], pset_names[PSET_SELF]);
    *first = world ? process_in_job(job.id, 0) : this_process();
    *size = world ? job.size : 1;
    return OK;
}

status api_session_get_pset_info(UNUSED struct session *session, const char *pset_name, struct info **info)
{
    process_id first = 0;
    int size = 0;
    TRY(pset_find(pset_name, &first, &size));
    *info = info_new();
    info_set_number(*info, "mpi_size", size);
    return OK;
}

status api_group_from_session_pset(struct session *session, const char *pset_name, struct group **newgroup)
{
    process_id first = 0;
    int size = 0;
    TRY(pset_find(pset_name, &first, &size));
    *newgroup = group_new_range(first, 1, size);
    group_adopt(*newgroup, session);
    return OK;
}
