#include "coll/slice.h"

static void pack(const struct layout *layout, const char *base, int64_t offset, void *to, int64_t bytes)
{
    const struct slice *slice = (const struct slice *)layout;
    slice->whole->pack(slice->whole, base, slice->offset + offset, to, bytes);
}

static void unpack(const struct layout *layout, char *base, int64_t offset, const void *from, int64_t bytes)
{
    const struct slice *slice = (const struct slice *)layout;
    slice->whole->unpack(slice->whole, base, slice->offset + offset, from, bytes);
}

static void each_device_run(const struct layout *layout, const char *base, int64_t offset, int64_t bytes,
                            run_visitor *visit, void *subject)
{
    const struct slice *slice = (const struct slice *)layout;
    slice->whole->each_device_run(slice->whole, base, slice->offset + offset, bytes, visit, subject);
}

const struct layout *slice_layout(struct slice *slice, const struct layout *whole, int64_t offset)
{
    if (offset == 0)
        return whole;
    *slice = (struct slice){
        {whole->owner, pack, unpack, whole->each_device_run ? each_device_run : NULL, whole->device_copy},
        whole,
        offset};
    return &slice->layout;
}
