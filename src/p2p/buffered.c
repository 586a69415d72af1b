#include "p2p/buffered.h"

#include "base/memory.h"
#include "comm/session.h"

#include <inttypes.h>

struct bsend_pool {
    struct comm_part part;
    void *buffer;
    int64_t capacity, used;
    struct list entries; // oldest first
    bool dropped;        // detached, or its owner is gone; the last send frees it
    status failure;      // of a send, kept for the next flush
};

// A send or a flush. A flush is queued behind the sends that it waits for.
struct buffered_entry {
    struct list link;
    struct bsend_pool *pool;
    struct request *flush; // NULL in a send
};

struct copy {
    struct transfer send;
    struct buffered_entry entry;
    struct list in_all;
    char data[];
};

struct flush {
    struct request request;
    struct buffered_entry entry;
};

struct comm_part *process_bsend_pool;
static struct list all_copies = EMPTY_LIST(all_copies);

// MPI calls on a pool hold every worker and need no lock. This one is for send completions and communicator
// destruction, which may run on several workers at once.
static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;

static struct buffered_entry *first_entry(const struct bsend_pool *pool)
{
    return list_is_empty(&pool->entries) ? NULL
                                         : container_of(pool->entries.next, struct buffered_entry, link);
}

static void complete_flushes(struct bsend_pool *pool)
{
    for (struct buffered_entry *entry; (entry = first_entry(pool)) && entry->flush;) {
        status failure = pool->failure;
        pool->failure = OK;
        list_remove(&entry->link);
        request_complete(entry->flush, failure);
    }
}

static void settle(struct bsend_pool *pool)
{
    complete_flushes(pool);
    if (pool->dropped && !first_entry(pool))
        free(pool);
}

static void drop_pool(struct comm_part *part)
{
    struct bsend_pool *pool = (struct bsend_pool *)part;
    pthread_mutex_lock(&pools_lock);
    pool->dropped = true;
    settle(pool);
    pthread_mutex_unlock(&pools_lock);
}

status buffered_attach(struct comm_part **pool, void *buffer, int64_t bytes)
{
    bool automatic = buffer == MPI_BUFFER_AUTOMATIC;
    if (*pool)
        return fail(MPI_ERR_BUFFER, "a buffer is already attached; detach it first");
    if (!automatic && bytes < 0)
        return fail(MPI_ERR_ARG, "the size is negative (%" PRId64 ")", bytes);
    if (!buffer && bytes > 0)
        return fail(MPI_ERR_BUFFER, "the buffer is NULL, but should hold %" PRId64 " bytes", bytes);
    struct bsend_pool *made = allocate(sizeof *made);
    *made =
        (struct bsend_pool){.part = {drop_pool}, .buffer = buffer, .capacity = automatic ? INT64_MAX : bytes};
    list_init(&made->entries);
    *pool = &made->part;
    return OK;
}

static void describe_flush(const struct request *request, FILE *out)
{
    const struct buffered_entry *first = first_entry(((const struct flush *)request)->entry.pool);
    p2p_describe_address(container_of(first, struct copy, entry)->send.address, "with a buffered message to",
                         out);
}

// A pending flush always has a send ahead of it, so removing it cannot complete a flush or free the pool.
static void abandon_flush(struct request *request)
{
    list_remove(&((struct flush *)request)->entry.link);
    request_complete(request, OK);
}

struct request *buffered_start_flush(struct comm_part *part, struct object *owner)
{
    static const struct request_type flush_type = {.describe = describe_flush, .abandon = abandon_flush};
    struct bsend_pool *pool = (struct bsend_pool *)part;
    if (!pool)
        return &finished_request;
    struct flush *flush = request_new_on(EVERY_WORKER, &flush_type, owner);
    flush->entry = (struct buffered_entry){.pool = pool, .flush = &flush->request};
    list_append(&pool->entries, &flush->entry.link);
    complete_flushes(pool);
    return &flush->request;
}

status buffered_detach(struct comm_part **part, void **buffer, int64_t *bytes)
{
    struct bsend_pool *pool = (struct bsend_pool *)*part;
    *part = NULL;
    *buffer = pool ? pool->buffer : NULL;
    *bytes = pool && pool->buffer != MPI_BUFFER_AUTOMATIC ? pool->capacity : 0;
    if (!pool)
        return OK;
    struct request *flush = buffered_start_flush(&pool->part, NULL);
    drop_pool(&pool->part);
    request_wait(flush);
    return request_finish(&flush, NULL);
}

static void on_copy_sent(struct request *request)
{
    struct copy *copy = (struct copy *)request;
    struct bsend_pool *pool = copy->entry.pool;
    struct comm *comm = copy->send.address.comm;
    pthread_mutex_lock(&pools_lock);
    pool->used -= copy->send.buffer.bytes;
    if (request->error)
        pool->failure = request->error;
    list_remove(&copy->entry.link);
    list_remove(&copy->in_all);
    free(copy);
    settle(pool);
    pthread_mutex_unlock(&pools_lock);
    object_release(&comm->object);
}

static struct bsend_pool *pool_for(const struct comm *comm)
{
    if (comm->bsend_pool)
        return (struct bsend_pool *)comm->bsend_pool;
    return (struct bsend_pool *)(comm->session && comm->session->bsend_pool ? comm->session->bsend_pool
                                                                            : process_bsend_pool);
}

static status find_room(const struct comm *comm, int64_t bytes)
{
    struct bsend_pool *pool = pool_for(comm);
    while (pool && bytes > pool->capacity - pool->used && engine_progress())
        pool = pool_for(comm);
    if (!pool)
        return fail(MPI_ERR_BUFFER, "no buffer is attached for a buffered send of %" PRId64 " bytes", bytes);
    if (bytes > pool->capacity - pool->used)
        return fail(MPI_ERR_BUFFER,
                    "the message has %" PRId64 " bytes, but %" PRId64 " of the attached buffer's %" PRId64
                    " are free",
                    bytes, pool->capacity - pool->used, pool->capacity);
    return OK;
}

status buffered_send(const struct buffer *data, struct address to)
{
    TRY(find_room(to.comm, data->bytes));
    struct bsend_pool *pool = pool_for(to.comm);
    if (p2p_send_now(data, to, NULL))
        return OK;
    struct copy *copy = malloc(sizeof *copy + (size_t)data->bytes);
    if (!copy)
        return fail(MPI_ERR_NO_MEM, "cannot copy a message of %" PRId64 " bytes", data->bytes);
    buffer_read(data, 0, copy->data, data->bytes);
    struct buffer packed = buffer_of_bytes(copy->data, data->bytes);
    transfer_init(&copy->send, &send_type, &packed, to);
    copy->send.request.on_done = on_copy_sent;
    copy->entry = (struct buffered_entry){.pool = pool};
    list_append(&pool->entries, &copy->entry.link);
    list_append(&all_copies, &copy->in_all);
    pool->used += data->bytes;
    object_retain(&to.comm->object);
    p2p_start_send(&copy->send, SEND_STANDARD);
    engine_progress();
    return OK;
}

const struct transfer *buffered_oldest(void)
{
    return list_is_empty(&all_copies) ? NULL : &container_of(all_copies.next, struct copy, in_all)->send;
}
