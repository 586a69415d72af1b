// What a rank believes a collective to be, and what is said when two ranks differ.
#pragma once

#include "coll/collective.h"

// The first word is the size. The second holds the root above the operation, the form and the kind.
enum { SIGNATURE_FORM_SHIFT = 8, SIGNATURE_OP_SHIFT = 16, SIGNATURE_ROOT_SHIFT = 32 };

// The handles of users' operations are local, so these all look alike.
enum { SIGNATURE_USER_OP = OP_COUNT_ALL };

static inline struct signature signature_of(const struct collective *call)
{
    uint64_t op = call->op ? (uint64_t)smaller(call->op->object.id, SIGNATURE_USER_OP) : 0;
    uint64_t root = (uint32_t)(call->root == MPI_ROOT ? call->comm->rank : call->root);
    return (struct signature){{(uint64_t)call->bytes, root << SIGNATURE_ROOT_SHIFT |
                                                          op << SIGNATURE_OP_SHIFT |
                                                          call->form << SIGNATURE_FORM_SHIFT | call->kind}};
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
    return (uint8_t)(signature.words[1] >> SIGNATURE_FORM_SHIFT);
}

static inline bool signatures_equal(struct signature a, struct signature b)
{
    return ((a.words[0] ^ b.words[0]) | (a.words[1] ^ b.words[1])) == 0;
}

static inline bool signatures_equal_but_for_size(struct signature a, struct signature b)
{
    return a.words[1] == b.words[1];
}

// Writes "MPI_Reduce (root 0, MPI_SUM, 16 bytes)" into `text`, and returns it.
enum { SIGNATURE_TEXT_BYTES = 160 };
const char *signature_text(struct signature signature, char text[SIGNATURE_TEXT_BYTES]);

// Two views of one collective: this rank's, and that of `rank`.
struct disagreement {
    struct comm *comm;
    uint32_t sequence;
    int rank;
    struct signature mine, theirs;
};

// The error that shows both sides.
COLD status disagreement_error(const struct disagreement *sides);

// For a rank that takes data from the other, where `mine` has its room and `theirs` what was sent. That is
// an error too, except that spare room in a collective that only moves data, under a fatal error handler,
// draws one warning and gives OK: other MPIs let it pass, and programs have come to rely on that.
COLD status disagreement_on_receipt(const struct disagreement *sides);
