// The launcher's serialisation. One function for each structure both packs and unpacks it, by calling these.
// Numbers keep the host's layout, since all hosts run the same version on the same kind of processor.
#pragma once

#include "base/compiler.h"

struct codec;
typedef void codec_function(struct codec *codec, void *subject);

// The caller frees the result.
char *codec_pack(codec_function *code, const void *subject, uint32_t *bytes);

// False if the data is malformed. Either way, all that the subject points to is in `storage`, to be freed.
bool codec_unpack(codec_function *code, void *subject, void **storage, const char *data, size_t bytes);

// For a member that holds no pointers.
#define CODE(codec, member) code_bytes(codec, &(member), sizeof(member))
void code_bytes(struct codec *codec, void *place, size_t bytes);

// Gives an array zeroed memory when unpacking. False once anything has failed.
bool code_room(struct codec *codec, void *array_pointer, int64_t count, size_t bytes_each);

// For an array whose items hold no pointers, with its length.
void code_array(struct codec *codec, int32_t *count, void *array_pointer, size_t bytes_each);

void code_text(struct codec *codec, char **text);

// For an array of strings that ends with NULL. Returns its length.
int32_t code_texts(struct codec *codec, char ***texts);

// For a struct strings. One that was unpacked lies in the storage, so it must not grow or be freed.
codec_function code_strings;

// The data is malformed unless the condition holds.
void code_require(struct codec *codec, bool condition);
