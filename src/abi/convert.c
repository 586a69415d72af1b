#include "abi/convert.h"

#include "base/predefined.h"

// User-defined codes start above MPI_ERR_LASTCODE, which is higher in MPICH than in the core. Codes from
// there up are shifted by the difference, modulo their range, so that the mapping can be reversed.
static int rotate_code(int code, int64_t direction)
{
    const int64_t span = (int64_t)INT32_MAX + 1 - MPI_ERR_LASTCODE;
    int64_t step = direction * (ABI_ERR_LASTCODE - MPI_ERR_LASTCODE);
    return (int)(MPI_ERR_LASTCODE + (code - MPI_ERR_LASTCODE + span + step) % span);
}

static bool is_rotated(int code)
{
    return ABI_ERR_LASTCODE > MPI_ERR_LASTCODE && code >= MPI_ERR_LASTCODE;
}

int error_from_abi(int code)
{
    return is_rotated(code) ? rotate_code(code, -1) : error_class_from_abi(code);
}

int error_to_abi(int code)
{
    return is_rotated(code) ? rotate_code(code, 1) : error_class_to_abi(code);
}

void status_write(struct abi_status *to, const struct message_status *from)
{
    status_write_inline(to, from);
}

struct message_status status_read(const struct abi_status *given)
{
    return (struct message_status){
        .source = rank_from_abi(given->source),
        .tag = tag_from_abi(given->tag),
        .bytes = (int64_t)((uint64_t)given->bytes_high << 32 | given->bytes_low),
        .cancelled = given->cancelled != 0,
        .error = error_from_abi(given->error),
    };
}

status explain_bad_request(enum language language, intptr_t value, int i)
{
    SCOPED char *name = language == IN_C ? format_string("array_of_requests[%d]", i)
                                         : format_string("array_of_requests(%d)", i + 1);
    return explain_bad_handle(language, OBJECT_REQUEST, value, name);
}

struct info **infos_read(enum language language, struct scratch *scratch, const void *given, int count)
{
    struct info **infos = scratch_array(scratch, count, sizeof(struct info *));
    for (int i = 0; i < count; i++)
        infos[i] = given ? object_of(language, OBJECT_INFO, handle_at(language, given, i)) : NULL;
    return infos;
}

#define DATATYPES_ACCESS(language)                                                                           \
    static struct datatype *get_##language(const void *at, int64_t i)                                        \
    {                                                                                                        \
        return object_of_inline(language, OBJECT_DATATYPE, handle_at(language, at, i));                      \
    }                                                                                                        \
    static void set_##language(void *at, int64_t i, struct datatype *type)                                   \
    {                                                                                                        \
        set_handle_at(language, at, i, handle_of(language, OBJECT_DATATYPE, type));                          \
    }
DATATYPES_ACCESS(IN_C)
DATATYPES_ACCESS(IN_FORTRAN)

const struct datatypes_access datatypes_accesses[LANGUAGES] = {{get_IN_C, set_IN_C},
                                                               {get_IN_FORTRAN, set_IN_FORTRAN}};

int *integers_read(struct scratch *scratch, const int *given, int count, int (*convert)(int))
{
    int *integers = scratch_array(scratch, given ? count : 0, sizeof *integers);
    if (!given)
        return NULL;
    if (convert)
        integers_write(integers, given, count, convert);
    return integers;
}

void integers_write(int *to, const int *from, int count, int (*convert)(int))
{
    for (int i = 0; i < count; i++)
        to[i] = convert(from[i]);
}

int count_at_root(struct comm *comm, int root, int count)
{
    int rank = -1;
    return comm && api_comm_rank(comm, &rank) == OK && rank == root ? count : 0;
}

static int darg_to_abi(int value)
{
    return value == -1 ? ABI_DISTRIBUTE_DFLT_DARG : value;
}

// In both forms, a darray's integers end with its distributions, their arguments, the grid and the order.
void contents_to_abi(struct datatype *type, int *integers, bool large)
{
    int64_t count = 0, other = 0;
    int combiner = 0;
    api_type_get_envelope(type, &count, &other, large ? &other : NULL, &other, &combiner);
    if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY)
        return;
    int *order = &integers[count - 1];
    *order = order_to_abi(*order);
    if (combiner == MPI_COMBINER_DARRAY) {
        int dimensions = integers[2];
        int *arguments = order - 2L * dimensions, *distributions = arguments - dimensions;
        integers_write(distributions, distributions, dimensions, distribution_to_abi);
        integers_write(arguments, arguments, dimensions, darg_to_abi);
    }
}

const struct attribute_value *attribute_translate(const struct keyval *keyval,
                                                  const struct attribute_value *value)
{
    static int (*const converters[KEYVAL_COUNT_ALL])(int) = {
        [KEYVAL_HOST] = rank_to_abi,          [KEYVAL_IO] = rank_to_abi,
        [KEYVAL_LASTUSEDCODE] = error_to_abi, [KEYVAL_WIN_CREATE_FLAVOR] = flavor_to_abi,
        [KEYVAL_WIN_MODEL] = model_to_abi,
    };
    // The program keeps a pointer to the value, and windows differ in flavour, so each flavour has its own
    // slot.
    enum { FLAVORS = 4 };
    static struct attribute_value translated[KEYVAL_COUNT_ALL][FLAVORS];

    uint32_t key = ((const struct object *)keyval)->id;
    if (key >= KEYVAL_COUNT_ALL || !converters[key] || converters[key](value->integer) == value->integer)
        return value;
    struct attribute_value *place = &translated[key][(unsigned)value->integer % FLAVORS];
    int integer = converters[key](value->integer);
    if (place->form != ATTRIBUTE_INT || place->integer != integer) // another thread may be reading it
        *place = (struct attribute_value){.form = ATTRIBUTE_INT, .integer = integer};
    return place;
}

void *attribute_to_c(const struct attribute_value *value)
{
    return value->form == ATTRIBUTE_POINTER ? value->pointer : (void *)&value->address;
}
