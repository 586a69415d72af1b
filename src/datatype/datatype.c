#include "datatype/builder.h"

// Most messages with gaps have one element, and need not walk the tiling to find it.
static const struct dataloop *loop_holding(const struct datatype *type, int64_t end)
{
    return end <= type->size && type->pattern.loop ? type->pattern.loop : &type->tiling;
}

void datatype_pack(const struct layout *layout, const char *base, int64_t offset, void *to, int64_t bytes)
{
    const struct datatype *type = (const struct datatype *)layout->owner;
    dataloop_pack(loop_holding(type, offset + bytes), (uintptr_t)base + (uintptr_t)type->pattern.displacement,
                  offset, to, bytes);
}

void datatype_unpack(const struct layout *layout, char *base, int64_t offset, const void *from, int64_t bytes)
{
    const struct datatype *type = (const struct datatype *)layout->owner;
    dataloop_unpack(loop_holding(type, offset + bytes),
                    (uintptr_t)base + (uintptr_t)type->pattern.displacement, offset, from, bytes);
}

void datatype_each_device_run(const struct layout *layout, const char *base, int64_t offset, int64_t bytes,
                              run_visitor *visit, void *subject)
{
    const struct datatype *type = (const struct datatype *)layout->owner;
    dataloop_each_run(&type->tiling, (intptr_t)base + type->pattern.displacement, offset, bytes, visit,
                      subject);
}

void datatype_each_run(const struct datatype *type, int64_t offset, int64_t bytes, run_visitor *visit,
                       void *subject)
{
    if (bytes == 0)
        return;
    if (type->contiguous)
        visit(subject, type->true_lower_bound + offset, bytes);
    else
        dataloop_each_run(&type->tiling, type->pattern.displacement, offset, bytes, visit, subject);
}

const char *datatype_label(const struct datatype *type)
{
    return type->name[0] ? type->name : "a derived datatype";
}
