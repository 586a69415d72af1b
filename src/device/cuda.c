// NVIDIA's memory. The calling thread may have any context or none, so each call brings its own.
#include "base/library.h"
#include "base/memory.h"
#include "device/cuda_abi.h"
#include "device/kind.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#define CUDA_FUNCTIONS(F)                                                                                    \
    F(cuInit)                                                                                                \
    F(cuGetErrorName)                                                                                        \
    F(cuDriverGetVersion)                                                                                    \
    F(cuDeviceGetCount)                                                                                      \
    F(cuDeviceGet)                                                                                           \
    F(cuDeviceGetName)                                                                                       \
    F(cuDevicePrimaryCtxRetain)                                                                              \
    F(cuCtxPushCurrent_v2)                                                                                   \
    F(cuCtxPopCurrent_v2)                                                                                    \
    F(cuPointerGetAttributes)                                                                                \
    F(cuMemAlloc_v2)                                                                                         \
    F(cuMemHostAlloc)                                                                                        \
    F(cuMemcpyAsync)                                                                                         \
    F(cuMemcpy2DAsync_v2)                                                                                    \
    F(cuStreamCreate)                                                                                        \
    F(cuStreamQuery)                                                                                         \
    F(cuStreamSynchronize)                                                                                   \
    F(cuEventCreate)                                                                                         \
    F(cuEventRecord)                                                                                         \
    F(cuEventSynchronize)
LIBRARY_FUNCTIONS(cuda, CUDA_FUNCTIONS);

struct stream_queue {
    void *context, *stream, *fence;
};

static const char *result_name(int result)
{
    const char *name = NULL;
    return cuda.cuGetErrorName(result, &name) == CUDA_OK ? name : "an unknown error";
}

static void require(int result, const char *function)
{
    if (result != CUDA_OK)
        die("CUDA's %s failed with %s (%d)", function, result_name(result), result);
}

#define REQUIRE(function, ...) require(cuda.function(__VA_ARGS__), #function)

static void push_context(void *context)
{
    REQUIRE(cuCtxPushCurrent_v2, context);
}

static void pop_context(void)
{
    void *popped = NULL;
    REQUIRE(cuCtxPopCurrent_v2, &popped);
}

static void *enter(const struct stream_queue *queue)
{
    push_context(queue->context);
    return NULL;
}

static void leave(UNUSED void **entered)
{
    pop_context();
}

// To the end of the block.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration
#define IN_CONTEXT_OF(queue) __attribute__((cleanup(leave))) UNUSED void *popped = enter(queue)

// ---- The driver and its memory

static status load(void)
{
    static bool loaded;
    if (loaded)
        return OK;
    TRY(LIBRARY_LOAD(cuda, CUDA_LIBRARY));
    TRY(cuda_ipc.load());
    loaded = true;
    return OK;
}

static status survey(bool may_start, char note[KIND_NOTE_BYTES])
{
    int count = 0, version = 0, device = 0, result = may_start ? cuda.cuInit(0) : CUDA_OK;
    char name[128] = "";
    if (result == CUDA_OK)
        result = cuda.cuDeviceGetCount(&count);
    if (result == CUDA_OK)
        result = cuda.cuDeviceGet(&device, 0);
    if (result != CUDA_OK)
        return fail(MPI_ERR_OTHER, "the driver answers %s (%d)", result_name(result), result);
    cuda.cuDriverGetVersion(&version);
    cuda.cuDeviceGetName(name, sizeof name, device);
    snprintf(note, KIND_NOTE_BYTES, "driver for CUDA %d.%d, %d %s %s", version / 1000, version % 1000 / 10,
             count, count == 1 ? "device:" : "devices, the first", name);
    return OK;
}

// Memory from a pool, or mapped by hand, belongs to no context.
static void *primary_context(int ordinal)
{
    static void *_Atomic retained[64];
    bool is_kept = (size_t)ordinal < LENGTH(retained);
    void *context = is_kept ? retained[ordinal] : NULL;
    int device = 0;
    if (context)
        return context;
    REQUIRE(cuDeviceGet, &device, ordinal);
    REQUIRE(cuDevicePrimaryCtxRetain, &context, device);
    if (is_kept)
        retained[ordinal] = context;
    return context;
}

// The query fails until the program has started the driver, and gives zeros for ordinary memory.
static bool find(uintptr_t address, struct allocation *found)
{
    enum cuda_attribute asked[] = {CUDA_MEMORY_TYPE, CUDA_IS_MANAGED, CUDA_DEVICE,
                                   CUDA_CONTEXT,     CUDA_BUFFER_ID,  CUDA_RANGE_START};
    unsigned type = 0, managed = 0;
    *found = (struct allocation){0};
    void *values[] = {&type, &managed, &found->ordinal, &found->context, &found->id, &found->start};
    if (cuda.cuPointerGetAttributes(LENGTH(asked), asked, values, address) != CUDA_OK || (!type && !managed))
        return false;
    found->where = managed                    ? ALLOCATED_MANAGED
                   : type == CUDA_HOST_MEMORY ? ALLOCATED_ON_HOST
                                              : ALLOCATED_ON_DEVICE;
    if (!found->context && found->where != ALLOCATED_ON_HOST)
        found->context = primary_context(found->ordinal);
    return true;
}

static char *allocate_pinned(void *queue, int64_t bytes)
{
    IN_CONTEXT_OF(queue);
    void *memory = NULL;
    REQUIRE(cuMemHostAlloc, &memory, (size_t)bytes, CUDA_PINNED_FOR_ALL);
    return memory;
}

static uintptr_t allocate_shareable(void *queue, int64_t bytes)
{
    IN_CONTEXT_OF(queue);
    uint64_t start = 0;
    return cuda.cuMemAlloc_v2(&start, (size_t)bytes) == CUDA_OK ? start : 0;
}

// ---- Marks

static void *mark_new(void *queue)
{
    IN_CONTEXT_OF(queue);
    void *event = NULL;
    REQUIRE(cuEventCreate, &event, CUDA_EVENT_UNTIMED);
    return event;
}

static void mark_set(void *queue, void *mark)
{
    IN_CONTEXT_OF(queue);
    REQUIRE(cuEventRecord, mark, ((struct stream_queue *)queue)->stream);
}

static void mark_await(void *queue, void *mark)
{
    IN_CONTEXT_OF(queue);
    REQUIRE(cuEventSynchronize, mark);
}

// ---- Queues

// cudaMemcpy and cudaMemset may return before they have happened, and programs call MPI right after them.
static void *queue_new(void *context)
{
    struct stream_queue *queue = allocate(sizeof *queue);
    queue->context = context;
    IN_CONTEXT_OF(queue);
    REQUIRE(cuStreamCreate, &queue->stream, CUDA_STREAM_BEHIND_DEFAULT);
    queue->fence = mark_new(queue);
    return queue;
}

static struct cuda_plane plane(uintptr_t address, int64_t pitch)
{
    return (struct cuda_plane){.memory_type = CUDA_ANY_MEMORY, .address = address, .pitch = (size_t)pitch};
}

// The driver refuses a 2-D copy whose pitch is too long, or whose rows lie in several allocations.
static void copy(void *queue, const struct grid *grid)
{
    IN_CONTEXT_OF(queue);
    void *stream = ((struct stream_queue *)queue)->stream;
    struct cuda_copy_2d whole = {plane(grid->from, grid->from_pitch), plane(grid->to, grid->to_pitch),
                                 (size_t)grid->width, (size_t)grid->rows};
    if (grid->rows > 1 && cuda.cuMemcpy2DAsync_v2(&whole, stream) == CUDA_OK)
        return;
    for (int64_t row = 0; row < grid->rows; row++) {
        uintptr_t to = grid->to + (uintptr_t)(row * grid->to_pitch),
                  from = grid->from + (uintptr_t)(row * grid->from_pitch);
        int result = cuda.cuMemcpyAsync(to, from, (size_t)grid->width, stream);
        if (result == CUDA_INVALID_VALUE)
            die("CUDA refuses to copy %" PRId64 " bytes from %#" PRIxPTR " to %#" PRIxPTR
                ": a buffer may run past the end of its allocation",
                grid->width, from, to);
        require(result, "cuMemcpyAsync");
    }
}

static void finish(void *queue)
{
    IN_CONTEXT_OF(queue);
    REQUIRE(cuStreamSynchronize, ((struct stream_queue *)queue)->stream);
}

// Asking costs the device nothing. Waiting for the default stream itself could wait for other streams too.
static void settle(void *queue)
{
    IN_CONTEXT_OF(queue);
    if (cuda.cuStreamQuery(NULL) == CUDA_OK)
        return;
    void *fence = ((struct stream_queue *)queue)->fence;
    mark_set(queue, fence);
    mark_await(queue, fence);
}

const struct memory_kind cuda_kind = {
    .name = "cuda",
    .narrow_names = "cuda:device cuda:managed cuda:host",
    .library = "libcuda.so",
    .load = load,
    .survey = survey,
    .find = find,
    .push_context = push_context,
    .pop_context = pop_context,
    .queue_new = queue_new,
    .allocate_pinned = allocate_pinned,
    .allocate_shareable = allocate_shareable,
    .copy = copy,
    .finish = finish,
    .settle = settle,
    .mark_new = mark_new,
    .mark_set = mark_set,
    .mark_await = mark_await,
    .ipc = &cuda_ipc,
};
