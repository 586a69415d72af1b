// The messages by which two parties prove that they know a key, without sending it.
//
//   caller: hello       callee: challenge       caller: response       callee: one byte, its welcome
//
// Each proof is a keyed hash of all that was said before it: both identities, the version and the nonces.
// These layouts never change, so that any two versions can tell each other apart.
#pragma once

#include "base/compiler.h"

enum { KEY_BYTES = 32, PROOF_BYTES = 32, NONCE_BYTES = 20, MAGIC_BYTES = 8, VERSION_BYTES = 24 };

enum verdict { VERDICT_GOOD, VERDICT_RUBBISH, VERDICT_OTHER_VERSION, VERDICT_OTHER_PARTY, VERDICT_OTHER_KEY };

struct preamble {
    char magic[MAGIC_BYTES], version[VERSION_BYTES];
};

struct handshake {
    struct hello {
        struct preamble preamble;
        uint64_t caller, callee;
        uint32_t door;
        uint8_t nonce[NONCE_BYTES], proof[PROOF_BYTES];
    } hello;
    struct challenge {
        struct preamble preamble;
        uint32_t verdict;
        uint8_t nonce[NONCE_BYTES], proof[PROOF_BYTES];
    } challenge;
    uint8_t response[PROOF_BYTES];
};

// ---- The caller

void handshake_write_hello(struct handshake *handshake, uint64_t caller, uint64_t callee, uint32_t door,
                           const uint8_t *key);

// Judges the challenge, and writes the response if it is good.
enum verdict handshake_respond(struct handshake *handshake, const uint8_t *key);

// ---- The callee

// Judges what can be judged of the hello before its key is looked up.
enum verdict handshake_screen(const struct handshake *handshake, uint64_t callee);

// Writes a challenge that turns the caller away.
void handshake_refuse(struct handshake *handshake, enum verdict verdict);

// Writes the challenge, or a refusal and returns false.
bool handshake_challenge(struct handshake *handshake, const uint8_t *key);

bool handshake_response_is_good(const struct handshake *handshake, const uint8_t *key);
