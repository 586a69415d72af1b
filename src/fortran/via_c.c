#include "fortran/via_c.h"

THREAD_LOCAL user_function chosen_c_function;

void *buffer_to_c(void *buffer)
{
    buffer = buffer_from_fortran(buffer);
    return buffer == MPI_IN_PLACE ? ABI_IN_PLACE : buffer;
}

void *pool_to_c(void *pool)
{
    return pool_to_abi(pool_from_fortran(pool));
}

int *weights_to_c(void *weights)
{
    int *converted = weights_from_fortran(weights);
    if (converted == MPI_UNWEIGHTED)
        return ABI_UNWEIGHTED;
    return converted == MPI_WEIGHTS_EMPTY ? ABI_WEIGHTS_EMPTY : converted;
}

struct abi_status *status_to_c(void *given)
{
    return status_from_fortran(given) ? given : ABI_STATUS_IGNORE;
}

handle *handles_to_c(enum object_kind kind, const int *given, int64_t count)
{
    handle *handles = allocate_zeroed((size_t)larger(count, 1), sizeof *handles);
    for (int64_t i = 0; i < count; i++)
        handles[i] = (handle)(given ? handle_to_c(kind, given[i]) : null_handle(IN_C, kind));
    return handles;
}

void handles_from_c(enum object_kind kind, int *to, const handle *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = handle_from_c(kind, from[i]);
}

int64_t *addresses_to_c(const int *given, int count)
{
    int64_t *addresses = allocate_zeroed((size_t)larger(count, 1), sizeof *addresses);
    for (int i = 0; i < count; i++)
        addresses[i] = given[i];
    return addresses;
}

int count_blocks(int comm, enum block_layout layout)
{
    engine_enter(EVERY_WORKER);
    const struct comm *object = object_of(IN_FORTRAN, OBJECT_COMM, comm);
    const struct neighbours *neighbours = object ? comm_neighbours(object) : NULL;
    int count = 0;
    if (object && layout == BLOCK_PER_PEER)
        count = object->peer_count;
    else if (neighbours)
        count = layout == BLOCK_PER_SOURCE ? neighbours->source_count : neighbours->destination_count;
    engine_unlock();
    return count;
}

int count_at_root_for_c(int comm, int root, int count)
{
    engine_enter(EVERY_WORKER);
    count = count_at_root(object_of(IN_FORTRAN, OBJECT_COMM, comm), root, count);
    engine_unlock();
    return count;
}

void *section_stage_for_c(struct section *section)
{
    if (section_has_gaps(section->array)) {
        engine_enter(EVERY_WORKER);
        section_stage(section);
        engine_unlock();
    }
    return section_address(section);
}

bool section_describe_for_c(struct section *section, bool may_stage, int64_t *count, int *type)
{
    if (!section_has_gaps(section->array))
        return true;
    engine_enter(EVERY_WORKER);
    struct datatype *element = object_of(IN_FORTRAN, OBJECT_DATATYPE, *type);
    status result = section_describe(section, may_stage, count, &element);
    if (section->type)
        *type = (int)handle_of(IN_FORTRAN, OBJECT_DATATYPE, section->type);
    engine_unlock();
    return result == OK;
}

void section_end_for_c(struct section *section, int request)
{
    if (section->copy || section->type) {
        engine_enter(EVERY_WORKER);
        section_release(section, object_of(IN_FORTRAN, OBJECT_REQUEST, request));
        engine_unlock();
    }
}

// The calls of direct.c that tools replace.
EXPORT double dunlin_fortran_wtime_via_c(void)
{
    return ((double (*)(void))chosen_c_function)();
}
EXPORT_ALIAS(dunlin_fortran_wtick_via_c, dunlin_fortran_wtime_via_c);

EXPORT void dunlin_fortran_pcontrol_via_c(const int *level)
{
    ((int (*)(int, ...))chosen_c_function)(*level);
}
