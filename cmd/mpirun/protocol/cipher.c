#include "mpirun/protocol/cipher.h"

#include "base/memory.h"

#include <sodium.h>
#include <string.h>

enum {
    KEY_BYTES = crypto_secretstream_xchacha20poly1305_KEYBYTES,
    HEADER_BYTES = crypto_secretstream_xchacha20poly1305_HEADERBYTES,
    TAG_BYTES = crypto_secretstream_xchacha20poly1305_ABYTES,
    RECORD_BYTES_MAX = UINT16_MAX,
};

struct cipher {
    enum { AWAITING_PUBLIC_KEY, AWAITING_HEADER, AWAITING_RECORDS } stage;
    struct evbuffer *wire_in, *wire_out;
    uint8_t token[TOKEN_BYTES], public_key[KEY_BYTES], secret_key[KEY_BYTES], receiving_key[KEY_BYTES];
    crypto_secretstream_xchacha20poly1305_state sending, receiving;
};

static uint8_t scratch[RECORD_BYTES_MAX + TAG_BYTES];

struct cipher *cipher_new(const uint8_t token[TOKEN_BYTES], struct evbuffer *wire_out)
{
    struct cipher *cipher = allocate(sizeof *cipher);
    *cipher = (struct cipher){.wire_in = evbuffer_new(), .wire_out = wire_out};
    memcpy(cipher->token, token, TOKEN_BYTES);
    crypto_kx_keypair(cipher->public_key, cipher->secret_key);
    evbuffer_add(wire_out, cipher->public_key, KEY_BYTES);
    return cipher;
}

void cipher_free(struct cipher *cipher)
{
    if (cipher)
        evbuffer_free(cipher->wire_in);
    free(cipher);
}

// The end with the lower public key plays the client. Our own key, sent back to us, is refused.
static bool derive_keys(struct cipher *cipher)
{
    uint8_t theirs[KEY_BYTES], receiving[KEY_BYTES], sending[KEY_BYTES], key[KEY_BYTES], header[HEADER_BYTES];
    evbuffer_remove(cipher->wire_in, theirs, KEY_BYTES);
    int order = memcmp(cipher->public_key, theirs, KEY_BYTES);
    if (order == 0 || (order < 0 ? crypto_kx_client_session_keys : crypto_kx_server_session_keys)(
                          receiving, sending, cipher->public_key, cipher->secret_key, theirs))
        return false;
    crypto_generichash(cipher->receiving_key, KEY_BYTES, receiving, KEY_BYTES, cipher->token, TOKEN_BYTES);
    crypto_generichash(key, KEY_BYTES, sending, KEY_BYTES, cipher->token, TOKEN_BYTES);
    crypto_secretstream_xchacha20poly1305_init_push(&cipher->sending, header, key);
    evbuffer_add(cipher->wire_out, header, HEADER_BYTES);
    cipher->stage = AWAITING_HEADER;
    return true;
}

void cipher_encrypt(struct cipher *cipher, struct evbuffer *plain)
{
    while (cipher->stage != AWAITING_PUBLIC_KEY && evbuffer_get_length(plain)) {
        uint16_t bytes = (uint16_t)smaller((int64_t)evbuffer_get_length(plain), RECORD_BYTES_MAX);
        crypto_secretstream_xchacha20poly1305_push(&cipher->sending, scratch, NULL,
                                                   evbuffer_pullup(plain, bytes), bytes, NULL, 0, 0);
        evbuffer_drain(plain, bytes);
        evbuffer_add(cipher->wire_out, &bytes, sizeof bytes);
        evbuffer_add(cipher->wire_out, scratch, bytes + TAG_BYTES);
    }
}

bool cipher_decrypt(struct cipher *cipher, const void *data, size_t bytes, struct evbuffer *plain)
{
    struct evbuffer *wire = cipher->wire_in;
    evbuffer_add(wire, data, bytes);
    if (cipher->stage == AWAITING_PUBLIC_KEY && evbuffer_get_length(wire) >= KEY_BYTES &&
        !derive_keys(cipher))
        return false;
    if (cipher->stage == AWAITING_HEADER && evbuffer_get_length(wire) >= HEADER_BYTES) {
        evbuffer_remove(wire, scratch, HEADER_BYTES);
        crypto_secretstream_xchacha20poly1305_init_pull(&cipher->receiving, scratch, cipher->receiving_key);
        cipher->stage = AWAITING_RECORDS;
    }
    uint16_t length;
    while (cipher->stage == AWAITING_RECORDS &&
           evbuffer_copyout(wire, &length, sizeof length) == sizeof length) {
        size_t whole = sizeof length + length + TAG_BYTES;
        const uint8_t *record = evbuffer_pullup(wire, (ssize_t)whole);
        if (!record)
            break;
        if (crypto_secretstream_xchacha20poly1305_pull(&cipher->receiving, scratch, NULL, NULL,
                                                       record + sizeof length, length + TAG_BYTES, NULL, 0))
            return false;
        evbuffer_drain(wire, whole);
        evbuffer_add(plain, scratch, length);
    }
    return true;
}
