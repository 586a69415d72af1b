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

static enum handshake_result check_preamble(const struct preamble *preamble)
{
    if (memcmp(preamble->magic, ours.magic, MAGIC_BYTES) != 0)
        return HANDSHAKE_MALFORMED;
    return memcmp(preamble->version, ours.version, VERSION_BYTES) == 0 ? HANDSHAKE_OK
                                                                       : HANDSHAKE_WRONG_VERSION;
}

void handshake_write_hello(struct handshake *handshake, uint64_t client, uint64_t server, uint32_t key_id,
                           const uint8_t *key)
{
    struct hello *hello = &handshake->hello;
    *hello = (struct hello){.preamble = ours, .client = client, .server = server, .key_id = key_id};
    randombytes_buf(hello->nonce, NONCE_BYTES);
    prove(handshake, hello->proof, key, hello->proof);
}

enum handshake_result handshake_respond(struct handshake *handshake, const uint8_t *key)
{
    const struct challenge *challenge = &handshake->challenge;
    enum handshake_result result = check_preamble(&challenge->preamble);
    if (result != HANDSHAKE_OK)
        return result;
    if (challenge->result == HANDSHAKE_WRONG_PEER)
        return HANDSHAKE_WRONG_PEER;
    if (!is_proved(handshake, challenge->proof, key))
        return HANDSHAKE_WRONG_KEY;
    prove(handshake, handshake->response, key, handshake->response);
    return HANDSHAKE_OK;
}

enum handshake_result handshake_check_hello(const struct handshake *handshake, uint64_t server)
{
    enum handshake_result result = check_preamble(&handshake->hello.preamble);
    if (result == HANDSHAKE_OK && (handshake->hello.server != server || handshake->hello.client == server))
        return HANDSHAKE_WRONG_PEER;
    return result;
}

void handshake_refuse(struct handshake *handshake, enum handshake_result result)
{
    handshake->challenge = (struct challenge){.preamble = ours, .result = result};
}

bool handshake_challenge(struct handshake *handshake, const uint8_t *key)
{
    struct challenge *challenge = &handshake->challenge;
    if (!is_proved(handshake, handshake->hello.proof, key)) {
        handshake_refuse(handshake, HANDSHAKE_WRONG_KEY);
        return false;
    }
    *challenge = (struct challenge){.preamble = ours, .result = HANDSHAKE_OK};
    randombytes_buf(challenge->nonce, NONCE_BYTES);
    prove(handshake, challenge->proof, key, challenge->proof);
    return true;
}

bool handshake_response_is_good(const struct handshake *handshake, const uint8_t *key)
{
    return is_proved(handshake, handshake->response, key);
}
