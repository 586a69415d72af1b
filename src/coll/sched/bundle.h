// A bundle is the blocks of several ranks in one message, each after its length. Ranks can thus pass on
// blocks whose sizes they do not know. A long block goes straight to its rank, in a message of its own.
//
//   | length, 2 bytes | data | length, 2 bytes | data | LONG_BLOCK | length, 8 bytes | ...
//     a short block            another                  a long block, without its data
#pragma once

#include "base/buffer.h"

enum { BUNDLED_BYTES_MAX = 1 << 10 };

enum { LENGTH_BYTES = sizeof(uint16_t), LONG_LENGTH_BYTES = LENGTH_BYTES + sizeof(int64_t) };
enum { LONG_BLOCK = UINT16_MAX };

static inline bool is_bundled(int64_t bytes)
{
    return bytes <= BUNDLED_BYTES_MAX;
}

// The most bytes that a block of up to this size takes in a bundle.
static inline int64_t bundle_room(int64_t bytes)
{
    return LENGTH_BYTES + smaller(bytes, BUNDLED_BYTES_MAX);
}

// Returns where the next block goes.
static inline char *bundle_write(char *at, const struct buffer *block)
{
    uint16_t length = is_bundled(block->bytes) ? (uint16_t)block->bytes : LONG_BLOCK;
    memcpy(at, &length, sizeof length);
    if (length == LONG_BLOCK) {
        memcpy(at + LENGTH_BYTES, &block->bytes, sizeof block->bytes);
        return at + LONG_LENGTH_BYTES;
    }
    buffer_read(block, 0, at + LENGTH_BYTES, length);
    return at + LENGTH_BYTES + length;
}

// Returns the block at `*at`, and advances `*at`. A long block has no `base`.
static inline struct buffer bundle_read(char **at)
{
    uint16_t length;
    memcpy(&length, *at, sizeof length);
    struct buffer block = buffer_of_bytes(*at + LENGTH_BYTES, length);
    if (length == LONG_BLOCK) {
        memcpy(&block.bytes, block.base, sizeof block.bytes);
        block.base = NULL;
    }
    *at += block.base ? LENGTH_BYTES + length : LONG_LENGTH_BYTES;
    return block;
}

// Returns the end of the `count` blocks that start at `at`.
static inline char *bundle_skip(char *at, int count)
{
    for (int i = 0; i < count; i++)
        bundle_read(&at);
    return at;
}
