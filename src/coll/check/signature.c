#include "coll/check/signature.h"

#include "base/memory.h"
#include "base/text.h"
#include "coll/state.h"

#include <ctype.h>
#include <inttypes.h>

static const char *const kind_names[COLL_KINDS] = {
    [COLL_BARRIER] = "Barrier",
    [COLL_BCAST] = "Bcast",
    [COLL_GATHER] = "Gather",
    [COLL_GATHERV] = "Gatherv",
    [COLL_SCATTER] = "Scatter",
    [COLL_SCATTERV] = "Scatterv",
    [COLL_ALLGATHER] = "Allgather",
    [COLL_ALLGATHERV] = "Allgatherv",
    [COLL_ALLTOALL] = "Alltoall",
    [COLL_ALLTOALLV] = "Alltoallv",
    [COLL_ALLTOALLW] = "Alltoallw",
    [COLL_NEIGHBOR_ALLGATHER] = "Neighbor_allgather",
    [COLL_NEIGHBOR_ALLGATHERV] = "Neighbor_allgatherv",
    [COLL_NEIGHBOR_ALLTOALL] = "Neighbor_alltoall",
    [COLL_NEIGHBOR_ALLTOALLV] = "Neighbor_alltoallv",
    [COLL_NEIGHBOR_ALLTOALLW] = "Neighbor_alltoallw",
    [COLL_REDUCE] = "Reduce",
    [COLL_ALLREDUCE] = "Allreduce",
    [COLL_REDUCE_SCATTER_BLOCK] = "Reduce_scatter_block",
    [COLL_REDUCE_SCATTER] = "Reduce_scatter",
    [COLL_SCAN] = "Scan",
    [COLL_EXSCAN] = "Exscan",
};

uint32_t digest_of_counts(const struct collective *call)
{
    const struct side *side = call->kind == COLL_ALLGATHERV ? &call->receive : &call->send;
    uint64_t digest = 0;
    for (int rank = 0; !comm_is_inter(call->comm) && rank < call->comm->size; rank++)
        digest =
            hash_mix(digest, (uint64_t)numbers_get(side->blocks->counts, rank) * (uint64_t)side->type->size);
    return (uint32_t)digest | 1U << 31;
}

// ---- Subjects, which count from 1

uint8_t usual_types[TYPE_COUNT_ALL];

static bool is_same_number(const struct datatype *a, const struct datatype *b)
{
    return a->size == b->size &&
           larger(a->arithmetic, ARITHMETIC_LOGICAL) == larger(b->arithmetic, ARITHMETIC_LOGICAL);
}

void signatures_start(void)
{
    static const uint8_t preferred[] = {TYPE_CHAR, TYPE_SHORT, TYPE_INT, TYPE_LONG, TYPE_FLOAT, TYPE_DOUBLE};
    for (int type = 0; type < TYPE_COUNT_ALL; type++)
        for (int i = 0; !usual_types[type]; i++) {
            int candidate = i < (int)LENGTH(preferred) ? preferred[i] : i - (int)LENGTH(preferred);
            if (is_same_number(&builtin_types[type], &builtin_types[candidate]))
                usual_types[type] = (uint8_t)(candidate + 1);
        }
}

// Prefixes of MPI calls' names. Calls that may pair with a different one, as MPI_Comm_accept does with
// MPI_Comm_connect, are left out.
static const char *const calls_with_collectives[] = {
    "MPI_Win_fence",  "MPI_Win_free",          "MPI_Win_create",     "MPI_Win_allocate", "MPI_Comm_dup",
    "MPI_Comm_split", "MPI_Comm_create",       "MPI_Cart_create",    "MPI_Cart_sub",     "MPI_Graph_create",
    "MPI_File_open",  "MPI_Dist_graph_create", "MPI_Intercomm_merge"};

uint8_t subject_of_current_call(void)
{
    static THREAD_LOCAL const char *last_name;
    static THREAD_LOCAL uint8_t subject;
    if (likely(last_name == current_call.name))
        return subject;
    last_name = current_call.name;
    subject = last_name ? LENGTH(calls_with_collectives) : 0;
    while (subject && !text_after(last_name, calls_with_collectives[subject - 1]))
        subject--;
    return subject;
}

static unsigned signature_subject(struct signature signature)
{
    return (uint8_t)(signature.words[1] >> SIGNATURE_SUBJECT_SHIFT);
}

// The MPI call that an internal collective serves, or NULL if it is not in calls_with_collectives.
static const char *programs_call(struct signature signature)
{
    unsigned index = signature_subject(signature) - 1;
    bool is_known = signature_form(signature) == FORM_INTERNAL && index < LENGTH(calls_with_collectives);
    return is_known ? calls_with_collectives[index] : NULL;
}

// ---- Describing

enum { NAME_BYTES = 80, DETAILS_BYTES = 136 };

// A signature may have come from the network, so no field is trusted as an index.
static const char *call_name(struct signature signature, char name[NAME_BYTES])
{
    enum collective_kind kind = signature_kind(signature);
    const char *word = kind < COLL_KINDS ? kind_names[kind] : "Unknown";
    if (programs_call(signature))
        return programs_call(signature);
    switch (signature_form(signature)) {
    case FORM_NONBLOCKING: snprintf(name, NAME_BYTES, "MPI_I%c%s", tolower(word[0]), word + 1); break;
    case FORM_PERSISTENT: snprintf(name, NAME_BYTES, "MPI_%s_init", word); break;
    case FORM_INTERNAL: snprintf(name, NAME_BYTES, "a communicator, window or file call's %s", word); break;
    default: snprintf(name, NAME_BYTES, "MPI_%s", word);
    }
    return name;
}

// Each detail is preceded by a comma and a space.
static const char *call_details(struct signature signature, char details[DETAILS_BYTES])
{
    int root = (int)(signature.words[1] >> SIGNATURE_ROOT_SHIFT), length = 0;
    unsigned op = (uint16_t)signature.words[1] >> SIGNATURE_OP_SHIFT;
    details[0] = '\0';
    if (programs_call(signature))
        return details;
    if (root >= 0)
        length += sprintf(details, ", root %d", root);
    if (kind_reduces(signature_kind(signature)))
        length += sprintf(details + length, ", %s",
                          op < SIGNATURE_USER_OP ? op_label(&builtin_ops[op]) : "a user's operation");
    if (signature_kind(signature) != COLL_BARRIER && signature_bytes(signature) != SIZE_VARIES)
        sprintf(details + length, ", %" PRId64 " bytes", signature_bytes(signature));
    return details;
}

const char *signature_text(struct signature signature, char text[SIGNATURE_TEXT_BYTES])
{
    char name[NAME_BYTES], details[DETAILS_BYTES];
    if (*call_details(signature, details))
        snprintf(text, SIGNATURE_TEXT_BYTES, "%s (%s)", call_name(signature, name), details + 2);
    else
        snprintf(text, SIGNATURE_TEXT_BYTES, "%s", call_name(signature, name));
    return text;
}

void signature_describe(struct signature signature, const struct comm *comm, uint64_t sequence, FILE *out)
{
    char name[NAME_BYTES], details[DETAILS_BYTES], label[COMM_LABEL_BYTES];
    if (signature_form(signature) >= FORM_NONBLOCKING)
        fprintf(out, "%s, ", call_name(signature, name));
    if (*call_details(signature, details))
        fprintf(out, "%s, ", details + 2);
    fprintf(out, "collective %" PRIu64 ", %s", collective_number(sequence), comm_label(comm, label));
}

static const char *other_rank(const struct mismatch *sides)
{
    return comm_is_inter(sides->comm) && sides->rank >= 0 ? "remote rank" : "rank";
}

static int other_number(const struct mismatch *sides)
{
    return sides->rank >= 0 ? sides->rank : own_side_rank(sides->rank);
}

static const char *difference_of(const struct mismatch *sides)
{
    uint64_t difference = sides->mine.words[1] ^ sides->theirs.words[1];
    bool subjects_differ = signature_subject(sides->mine) != signature_subject(sides->theirs);
    if (difference % (1 << SIGNATURE_OP_SHIFT) ||
        (subjects_differ && signature_form(sides->mine) == FORM_INTERNAL))
        return "the call";
    if (difference >> SIGNATURE_ROOT_SHIFT)
        return kind_shares_counts(signature_kind(sides->mine)) ? "the array of counts" : "the root";
    if ((uint16_t)difference)
        return "the operation";
    return difference >> SIGNATURE_CHILDREN_SHIFT
               ? "how many communicators, windows and files they made before it"
               : "the size";
}

// An empty reduction has no subject.
static bool signatures_equal_but_for_size(struct signature a, struct signature b)
{
    uint64_t difference = a.words[1] ^ b.words[1];
    if (kind_reduces(signature_kind(a)) && !(signature_bytes(a) && signature_bytes(b)))
        difference &= ~((uint64_t)UINT8_MAX << SIGNATURE_SUBJECT_SHIFT);
    return !difference || (!(uint32_t)difference && kind_shares_counts(signature_kind(a)));
}

// The name of a reduction's datatype. NULL for other calls, and for a datatype that mixes basic types.
static const char *type_of(struct signature signature)
{
    unsigned index = signature_subject(signature) - 1;
    return signature_form(signature) != FORM_INTERNAL && index < TYPE_COUNT_ALL ? builtin_types[index].name
                                                                                : NULL;
}

static int class_of(const struct mismatch *sides)
{
    bool too_long = signature_bytes(sides->theirs) > signature_bytes(sides->mine);
    return too_long && signatures_equal_but_for_size(sides->mine, sides->theirs) ? MPI_ERR_TRUNCATE
                                                                                 : MPI_ERR_NOT_SAME;
}

status mismatch_error(const struct mismatch *sides)
{
    char label[COMM_LABEL_BYTES], mine[SIGNATURE_TEXT_BYTES], theirs[SIGNATURE_TEXT_BYTES];
    const char *my_type = type_of(sides->mine), *their_type = type_of(sides->theirs);
    if (my_type && their_type && my_type != their_type &&
        (uint16_t)sides->mine.words[1] == (uint16_t)sides->theirs.words[1])
        return fail(MPI_ERR_TYPE,
                    "in collective %" PRIu64
                    " on %s, ranks disagree about the datatype: rank %d called %s with "
                    "a type like %s, but %s %d called %s with one like %s",
                    collective_number(sides->sequence), comm_label(sides->comm, label), sides->comm->rank,
                    signature_text(sides->mine, mine), my_type, other_rank(sides), other_number(sides),
                    signature_text(sides->theirs, theirs), their_type);
    return fail(class_of(sides),
                "in collective %" PRIu64
                " on %s, ranks disagree about %s: rank %d called %s, but %s %d called %s",
                collective_number(sides->sequence), comm_label(sides->comm, label), difference_of(sides),
                sides->comm->rank, signature_text(sides->mine, mine), other_rank(sides), other_number(sides),
                signature_text(sides->theirs, theirs));
}

status mismatch_of_length(const struct mismatch *sides)
{
    char label[COMM_LABEL_BYTES], call[SIGNATURE_TEXT_BYTES];
    if (!signatures_equal_but_for_size(sides->mine, sides->theirs))
        return mismatch_error(sides);
    return fail(class_of(sides),
                "in collective %" PRIu64 " on %s, %s, ranks disagree about the size: %s %d sends %" PRId64
                " bytes, but rank %d expects %" PRId64 " bytes",
                collective_number(sides->sequence), comm_label(sides->comm, label),
                signature_text(signature_with_bytes(sides->mine, SIZE_VARIES), call), other_rank(sides),
                other_number(sides), signature_bytes(sides->theirs), sides->comm->rank,
                signature_bytes(sides->mine));
}

status check_room(const struct mismatch *sides)
{
    struct coll_state *state = coll_state_of(sides->comm);
    int64_t sent = signature_bytes(sides->theirs);
    if (!signatures_equal_but_for_size(sides->mine, sides->theirs) || sent < 0 ||
        sent > signature_bytes(sides->mine) || kind_reduces(signature_kind(sides->mine)))
        return mismatch_of_length(sides);
    if (!state->has_warned) {
        SCOPED char *warning = format_string(
            "warning: %s. MPI requires the two to be equal; going on, and saying this only once",
            status_message(mismatch_of_length(sides)));
        boot_warn_once(WARNING_UNEQUAL_LENGTHS, warning);
    }
    state->has_warned = true;
    return OK;
}
