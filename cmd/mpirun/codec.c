#include "mpirun/codec.h"

#include "base/memory.h"
#include "base/text.h"
#include "mpirun/text.h"

#include <string.h>

struct codec {
    FILE *packed; // NULL when unpacking
    const char *data;
    size_t bytes;
    char *room; // for what is unpacked
    size_t room_bytes;
    bool failed;
};

// Unpacked data is at most this many times larger. The worst case is an empty text, with pointer and padding.
enum { GROWTH = 8 };

void code_bytes(struct codec *codec, void *place, size_t bytes)
{
    if (codec->packed) {
        fwrite(place, 1, bytes, codec->packed);
    } else if (codec->failed || bytes > codec->bytes) {
        codec->failed = true;
    } else {
        memcpy(place, codec->data, bytes);
        codec->data += bytes;
        codec->bytes -= bytes;
    }
}

bool code_room(struct codec *codec, void *array_pointer, int64_t count, size_t bytes_each)
{
    if (codec->packed)
        return true;
    size_t bytes = (size_t)round_up(count * (int64_t)bytes_each, sizeof(void *));
    codec->failed |= count < 0 || bytes > codec->room_bytes;
    if (codec->failed)
        return false;
    memcpy(array_pointer, &codec->room, sizeof codec->room);
    codec->room += bytes;
    codec->room_bytes -= bytes;
    return true;
}

void code_array(struct codec *codec, int32_t *count, void *array_pointer, size_t bytes_each)
{
    CODE(codec, *count);
    if (!code_room(codec, array_pointer, *count, bytes_each) || *count == 0)
        return;
    void *array;
    memcpy(&array, array_pointer, sizeof array);
    code_bytes(codec, array, (size_t)*count * bytes_each);
}

void code_text(struct codec *codec, char **text)
{
    uint32_t length = codec->packed ? (uint32_t)strlen(*text) : 0;
    code_bytes(codec, &length, sizeof length);
    if (code_room(codec, text, (int64_t)length + 1, 1))
        code_bytes(codec, *text, length);
}

int32_t code_texts(struct codec *codec, char ***texts)
{
    uint32_t count = 0;
    while (codec->packed && *texts && (*texts)[count])
        count++;
    code_bytes(codec, &count, sizeof count);
    if (code_room(codec, texts, (int64_t)count + 1, sizeof **texts))
        for (uint32_t i = 0; i < count; i++)
            code_text(codec, &(*texts)[i]);
    return (int32_t)count;
}

void code_strings(struct codec *codec, void *subject)
{
    struct strings *strings = subject;
    strings->count = code_texts(codec, &strings->items);
}

void code_require(struct codec *codec, bool condition)
{
    codec->failed |= !condition;
}

char *codec_pack(codec_function *code, const void *subject, uint32_t *bytes)
{
    struct text text;
    struct codec codec = {.packed = text_open(&text)};
    code(&codec, (void *)subject);
    if (fclose(codec.packed))
        die("out of memory");
    *bytes = (uint32_t)text.bytes;
    return text.characters;
}

bool codec_unpack(codec_function *code, void *subject, void **storage, const char *data, size_t bytes)
{
    *storage = allocate_zeroed(bytes, GROWTH);
    struct codec codec = {.data = data, .bytes = bytes, .room = *storage, .room_bytes = bytes * GROWTH};
    code(&codec, subject);
    return !codec.failed && codec.bytes == 0;
}
