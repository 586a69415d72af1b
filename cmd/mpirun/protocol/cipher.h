// Encrypts the byte stream of a link between hosts, with libsodium's secretstream.
//
// Each direction is:   | public key | secretstream header | length | record | length | record | ...
//
// The keys come from a fresh X25519 exchange, hashed with a token that both ends know. So an end without the
// token can neither read nor write, and a recording stays unreadable even to someone who has the token.
#pragma once

#include "boot/protocol.h"

#include <event2/buffer.h>

// Queues our public key. Free the result with cipher_free, which takes NULL too.
struct cipher *cipher_new(const uint8_t token[TOKEN_BYTES], struct evbuffer *wire_out);
void cipher_free(struct cipher *cipher);

// Moves all of `plain`, or nothing while the other end's public key has not arrived.
void cipher_encrypt(struct cipher *cipher, struct evbuffer *plain);

// Adds the records that these bytes complete to `plain`. False if the stream was altered.
bool cipher_decrypt(struct cipher *cipher, const void *data, size_t bytes, struct evbuffer *plain);
