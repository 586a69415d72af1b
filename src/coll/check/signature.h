// A collective's signature, which sums up one rank's arguments, and the errors for signatures that differ.
#pragma once

#include "coll/collective.h"

// The first word is the size. The second has these fields:
//
//   63    32 31       24 23     16 15       10 9    8 7    0
//   | root  | children  | subject | operation | form | kind |
//
// `children` counts the communicators made from this one. Some constructors send no message, so the next
// collective is the first chance to notice that a rank left one out. `subject` is a reduction's datatype,
// from usual_types, or the MPI call that an internal collective serves.
enum {
    SIGNATURE_FORM_SHIFT = 8,
    SIGNATURE_OP_SHIFT = 10,
    SIGNATURE_SUBJECT_SHIFT = 16,
    SIGNATURE_CHILDREN_SHIFT = 24,
    SIGNATURE_ROOT_SHIFT = 32
};

// The handles of users' operations are local, so these all look alike.
enum { SIGNATURE_USER_OP = OP_COUNT_ALL };

// In these two kinds, all ranks pass the same array of counts. Neither has a root, so that field of the
// signature holds a digest of the counts, as a negative number.
static inline bool kind_shares_counts(enum collective_kind kind)
{
    return kind == COLL_ALLGATHERV || kind == COLL_REDUCE_SCATTER;
}

uint32_t digest_of_counts(const struct collective *call);

// Maps each predefined type to one representative of its size and arithmetic. Other MPIs let ranks mix
// MPI_LONG with MPI_INT64_T or MPI_UNSIGNED_LONG, and give the right result.
INTERNAL uint8_t usual_types[TYPE_COUNT_ALL];
void signatures_start(void); // fills that in

uint8_t subject_of_current_call(void);

static inline uint64_t subject_of_call(const struct collective *call)
{
    if (call->form == FORM_INTERNAL)
        return subject_of_current_call();
    if (!call->op || !call->bytes)
        return 0;
    const struct datatype *basic = (call->root == MPI_ROOT ? call->receive : call->send).type->basic;
    return basic ? usual_types[basic->object.id] : 0;
}

static inline struct signature signature_of(const struct collective *call)
{
    uint64_t op = call->op ? (uint64_t)smaller(call->op->object.id, SIGNATURE_USER_OP) : 0;
    uint64_t root = (uint32_t)(call->root == MPI_ROOT ? call->comm->rank : call->root);
    if (unlikely(kind_shares_counts(call->kind)))
        root = digest_of_counts(call);
    uint64_t children = (uint8_t)call->comm->children;
    uint64_t rest = root << SIGNATURE_ROOT_SHIFT | children << SIGNATURE_CHILDREN_SHIFT |
                    subject_of_call(call) << SIGNATURE_SUBJECT_SHIFT | op << SIGNATURE_OP_SHIFT |
                    call->form << SIGNATURE_FORM_SHIFT | call->kind;
    return (struct signature){{(uint64_t)call->bytes, rest}};
}

static inline int64_t signature_bytes(struct signature signature)
{
    return (int64_t)signature.words[0];
}

static inline struct signature signature_with_bytes(struct signature signature, int64_t bytes)
{
    return (struct signature){{(uint64_t)bytes, signature.words[1]}};
}

static inline enum collective_kind signature_kind(struct signature signature)
{
    return (uint8_t)signature.words[1];
}

static inline enum collective_form signature_form(struct signature signature)
{
    return (uint16_t)signature.words[1] % (1 << SIGNATURE_OP_SHIFT) >> SIGNATURE_FORM_SHIFT;
}

static inline bool signatures_equal(struct signature a, struct signature b)
{
    return ((a.words[0] ^ b.words[0]) | (a.words[1] ^ b.words[1])) == 0;
}

// Where a block reaches its receiver whole, sizes may differ and the receiver checks them. Reductions,
// allgathers and alltoalls need equal sizes: they choose their algorithms by size, and join or cut blocks.
static inline bool signatures_agree(struct signature a, struct signature b)
{
    enum collective_kind kind = signature_kind(a);
    bool needs_equal_sizes = kind_reduces(kind) || (kind >= COLL_ALLGATHER && kind <= COLL_ALLTOALL);
    return needs_equal_sizes ? signatures_equal(a, b) : a.words[1] == b.words[1];
}

// The number that error messages show: from 1, within the call's series.
static inline uint64_t collective_number(uint64_t sequence)
{
    return sequence / 2 + 1;
}

// Writes "MPI_Reduce (root 0, MPI_SUM, 16 bytes)" into `text`, and returns it.
enum { SIGNATURE_TEXT_BYTES = 224 };
const char *signature_text(struct signature signature, char text[SIGNATURE_TEXT_BYTES]);

// As `describe` in struct wait: "root 0, MPI_SUM, 16 bytes, collective 3, MPI_COMM_WORLD".
void signature_describe(struct signature signature, const struct comm *comm, uint64_t sequence, FILE *out);

// Encodes a rank of an intercommunicator's local group as a negative number, or decodes one.
static inline int own_side_rank(int rank)
{
    return -1 - rank;
}

// Two views of one collective: this rank's, and that of `rank`.
struct mismatch {
    struct comm *comm;
    uint64_t sequence;
    int rank; // in an intercommunicator, a rank of the local group is given as own_side_rank(rank)
    struct signature mine, theirs;
};

// The error that shows both sides.
COLD status mismatch_error(const struct mismatch *sides);

// As mismatch_error, for a receiver: `mine` has the size of its buffer, and `theirs` the size that was sent.
COLD status mismatch_of_length(const struct mismatch *sides);

// As mismatch_of_length, except that spare room in a collective that only moves data draws one warning and
// gives OK: other MPIs let it pass, and programs rely on that.
COLD status check_room(const struct mismatch *sides);
