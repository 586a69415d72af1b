#include "net/handshake.h"

#include <sodium.h>
#include <string.h>

static const struct preamble ours = {"dunlin\r", DUNLIN_VERSION};

// The three proofs cover different lengths, so none can stand in for another.
static void prove(const struct handshake *handshake, const uint8_t *place, const uint8_t *key, uint8_t *proof)
{
    const uint8_t *start = (const uint8_t *)handshake;
    crypto_generichash(proof, PROOF_BYTES, start, (size_t)(place - start), key, KEY_BYTES);
}

static bool is_proved(const struct handshake *handshake, const uint8_t *proof, const uint8_t *key)
{
    uint8_t expected[PROOF_BYTES];
    prove(handshake, proof, key, expected);
    return sodium_memcmp(proof, expected, PROOF_BYTES) == 0;
}

static enum verdict judge_preamble(const struct preamble *preamble)
{
    if (memcmp(preamble->magic, ours.magic, MAGIC_BYTES) != 0)
        return VERDICT_RUBBISH;
    return memcmp(preamble->version, ours.version, VERSION_BYTES) == 0 ? VERDICT_GOOD : VERDICT_OTHER_VERSION;
}

void handshake_write_hello(struct handshake *handshake, uint64_t caller, uint64_t callee, uint32_t door,
                           const uint8_t *key)
{
    struct hello *hello = &handshake->hello;
    *hello = (struct hello){.preamble = ours, .caller = caller, .callee = callee, .door = door};
    randombytes_buf(hello->nonce, NONCE_BYTES);
    prove(handshake, hello->proof, key, hello->proof);
}

enum verdict handshake_respond(struct handshake *handshake, const uint8_t *key)
{
    const struct challenge *challenge = &handshake->challenge;
    enum verdict verdict = judge_preamble(&challenge->preamble);
    if (verdict != VERDICT_GOOD)
        return verdict;
    if (challenge->verdict == VERDICT_OTHER_PARTY)
        return VERDICT_OTHER_PARTY;
    if (!is_proved(handshake, challenge->proof, key))
        return VERDICT_OTHER_KEY;
    prove(handshake, handshake->response, key, handshake->response);
    return VERDICT_GOOD;
}

enum verdict handshake_screen(const struct handshake *handshake, uint64_t callee)
{
    enum verdict verdict = judge_preamble(&handshake->hello.preamble);
    if (verdict == VERDICT_GOOD && (handshake->hello.callee != callee || handshake->hello.caller == callee))
        return VERDICT_OTHER_PARTY;
    return verdict;
}

void handshake_refuse(struct handshake *handshake, enum verdict verdict)
{
    handshake->challenge = (struct challenge){.preamble = ours, .verdict = verdict};
}

bool handshake_challenge(struct handshake *handshake, const uint8_t *key)
{
    struct challenge *challenge = &handshake->challenge;
    if (!is_proved(handshake, handshake->hello.proof, key)) {
        handshake_refuse(handshake, VERDICT_OTHER_KEY);
        return false;
    }
    *challenge = (struct challenge){.preamble = ours, .verdict = VERDICT_GOOD};
    randombytes_buf(challenge->nonce, NONCE_BYTES);
    prove(handshake, challenge->proof, key, challenge->proof);
    return true;
}

bool handshake_response_is_good(const struct handshake *handshake, const uint8_t *key)
{
    return is_proved(handshake, handshake->response, key);
}
