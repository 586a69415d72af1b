// The messages by which two processes prove that they know a key, without sending it.
//
//   client: hello       server: challenge       client: response       server: one byte, its welcome
//
// Each proof is a keyed hash of all that was said before it: both identities, the version and the nonces.
// These layouts never change, so that any two versions can tell each other apart.
#pragma once

#include "base/compiler.h"

enum { KEY_BYTES = 32, PROOF_BYTES = 32, NONCE_BYTES = 20, MAGIC_BYTES = 8, VERSION_BYTES = 24 };

enum handshake_result {
    HANDSHAKE_OK,
    HANDSHAKE_MALFORMED,
    HANDSHAKE_WRONG_VERSION,
    HANDSHAKE_WRONG_PEER,
    HANDSHAKE_WRONG_KEY
};

struct preamble {
    char magic[MAGIC_BYTES], version[VERSION_BYTES];
};

struct handshake {
    struct hello {
        struct preamble preamble;
        uint64_t client, server;
        uint32_t key_id;
        uint8_t nonce[NONCE_BYTES], proof[PROOF_BYTES];
    } hello;
    struct challenge {
        struct preamble preamble;
        uint32_t result;
        uint8_t nonce[NONCE_BYTES], proof[PROOF_BYTES];
    } challenge;
    uint8_t response[PROOF_BYTES];
};

// ---- The client

void handshake_write_hello(struct handshake *handshake, uint64_t client, uint64_t server, uint32_t key_id,
                           const uint8_t *key);

// Checks the challenge, and writes the response if it is good.
enum handshake_result handshake_respond(struct handshake *handshake, const uint8_t *key);

// ---- The server

// Checks the parts of the hello that need no key.
enum handshake_result handshake_check_hello(const struct handshake *handshake, uint64_t server);

// Writes a challenge that refuses the client.
void handshake_refuse(struct handshake *handshake, enum handshake_result result);

// Writes the challenge. If the hello's proof is wrong, it writes a refusal and returns false.
bool handshake_challenge(struct handshake *handshake, const uint8_t *key);

bool handshake_response_is_good(const struct handshake *handshake, const uint8_t *key);
