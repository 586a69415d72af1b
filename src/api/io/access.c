// The calls that read and write. They differ in direction, in who takes part, in where the data goes, and in
// when they return.
#include "io/access.h"
#include "api/calls.h"
#include "api/checks.h"
#include "api/io/file.h"

// SHARED with ALL is an ordered access. With neither AT nor SHARED, the individual pointer applies.
enum { READ = 0, WRITE = 1, ALL = 2, AT = 4, SHARED = 8 };

struct arguments {
    struct file *file;
    unsigned form;
    int64_t offset;
    const void *base;
    int64_t count;
    struct datatype *type;
};

static status check(const struct arguments *given, struct access *access)
{
    struct file *file = given->file;
    TRY(check_elements(given->base, given->count, given->type));
    TRY(check_file_allows(file, access->writing));
    if (!(given->form & SHARED))
        TRY(check_not_sequential(file));
    if (given->form & AT)
        TRY(file_locate(file, given->offset, MPI_SEEK_SET, 0, &access->offset));
    TRY(access_set_data(access, given->base, given->count, given->type));
    // Reading from an empty view is reading at the end of the file.
    if (!access->writing && file->view.tile->size == 0)
        access->bytes = 0;
    return OK;
}

static status take_position(const struct arguments *given, struct access *access, status checks)
{
    struct file *file = given->file;
    if ((given->form & SHARED) && access->collective)
        return file_advance_in_order(file, checks, access->bytes, &access->offset);
    TRY(checks);
    if (given->form & SHARED)
        TRY(shared_pointer_advance(&file->shared_pointer, access->bytes, &access->offset));
    else if (!(given->form & AT))
        access->offset = file->pointer;
    TRY(view_check_range(&file->view, access->offset, access->bytes));
    if (!(given->form & (AT | SHARED)))
        file->pointer += access->bytes;
    return OK;
}

static struct access prepare(const struct arguments *given, status checks)
{
    struct access access = {given->file, given->form & WRITE, .collective = given->form & ALL};
    access.error = take_position(given, &access, checks ? checks : check(given, &access));
    if (access.error)
        access.bytes = 0;
    return access;
}

static status run(struct arguments given, struct message_status *message_status)
{
    struct access access = prepare(&given, OK);
    status error = access_run(&access, message_status);
    // As with read(2), the pointer stops at the end of the file, or at a failure.
    if (!(given.form & (AT | SHARED)) && given.file->pointer == access.offset + access.bytes)
        given.file->pointer =
            access.offset + round_up(access.moved, access.moved < access.bytes ? given.file->etype_bytes : 1);
    return error;
}

static status start(struct arguments given, struct request **request)
{
    struct access access = prepare(&given, OK);
    return access_start(&access, false, request);
}

static status begin(struct arguments given)
{
    struct file *file = given.file;
    status checks =
        file->split ? fail(MPI_ERR_IO, "a split collective on %s has not been ended", file->disk.path) : OK;
    struct access access = prepare(&given, checks);
    return access_start(&access, true, &file->split);
}

static status end(struct file *file, struct message_status *message_status)
{
    if (!file->split)
        return fail(MPI_ERR_IO, "no split collective on %s has begun", file->disk.path);
    request_wait(file->split);
    return request_finish(&file->split, message_status);
}

status api_file_read(struct file *file, void *base, int64_t count, struct datatype *type,
                     struct message_status *message_status)
{
    return run((struct arguments){file, READ, 0, base, count, type}, message_status);
}

status api_file_iread(struct file *file, void *base, int64_t count, struct datatype *type,
                      struct request **request)
{
    return start((struct arguments){file, READ, 0, base, count, type}, request);
}

status api_file_read_at(struct file *file, int64_t offset, void *base, int64_t count, struct datatype *type,
                        struct message_status *message_status)
{
    return run((struct arguments){file, READ | AT, offset, base, count, type}, message_status);
}

status api_file_iread_at(struct file *file, int64_t offset, void *base, int64_t count, struct datatype *type,
                         struct request **request)
{
    return start((struct arguments){file, READ | AT, offset, base, count, type}, request);
}

status api_file_read_shared(struct file *file, void *base, int64_t count, struct datatype *type,
                            struct message_status *message_status)
{
    return run((struct arguments){file, READ | SHARED, 0, base, count, type}, message_status);
}

status api_file_iread_shared(struct file *file, void *base, int64_t count, struct datatype *type,
                             struct request **request)
{
    return start((struct arguments){file, READ | SHARED, 0, base, count, type}, request);
}

status api_file_read_all(struct file *file, void *base, int64_t count, struct datatype *type,
                         struct message_status *message_status)
{
    return run((struct arguments){file, READ | ALL, 0, base, count, type}, message_status);
}

status api_file_iread_all(struct file *file, void *base, int64_t count, struct datatype *type,
                          struct request **request)
{
    return start((struct arguments){file, READ | ALL, 0, base, count, type}, request);
}

status api_file_read_all_begin(struct file *file, void *base, int64_t count, struct datatype *type)
{
    return begin((struct arguments){file, READ | ALL, 0, base, count, type});
}

status api_file_read_all_end(struct file *file, UNUSED void *base, struct message_status *message_status)
{
    return end(file, message_status);
}

status api_file_read_at_all(struct file *file, int64_t offset, void *base, int64_t count,
                            struct datatype *type, struct message_status *message_status)
{
    return run((struct arguments){file, READ | AT | ALL, offset, base, count, type}, message_status);
}

status api_file_iread_at_all(struct file *file, int64_t offset, void *base, int64_t count,
                             struct datatype *type, struct request **request)
{
    return start((struct arguments){file, READ | AT | ALL, offset, base, count, type}, request);
}

status api_file_read_at_all_begin(struct file *file, int64_t offset, void *base, int64_t count,
                                  struct datatype *type)
{
    return begin((struct arguments){file, READ | AT | ALL, offset, base, count, type});
}

status api_file_read_at_all_end(struct file *file, UNUSED void *base, struct message_status *message_status)
{
    return end(file, message_status);
}

status api_file_read_ordered(struct file *file, void *base, int64_t count, struct datatype *type,
                             struct message_status *message_status)
{
    return run((struct arguments){file, READ | SHARED | ALL, 0, base, count, type}, message_status);
}

status api_file_read_ordered_begin(struct file *file, void *base, int64_t count, struct datatype *type)
{
    return begin((struct arguments){file, READ | SHARED | ALL, 0, base, count, type});
}

status api_file_read_ordered_end(struct file *file, UNUSED void *base, struct message_status *message_status)
{
    return end(file, message_status);
}

status api_file_write(struct file *file, const void *base, int64_t count, struct datatype *type,
                      struct message_status *message_status)
{
    return run((struct arguments){file, WRITE, 0, base, count, type}, message_status);
}

status api_file_iwrite(struct file *file, const void *base, int64_t count, struct datatype *type,
                       struct request **request)
{
    return start((struct arguments){file, WRITE, 0, base, count, type}, request);
}

status api_file_write_at(struct file *file, int64_t offset, const void *base, int64_t count,
                         struct datatype *type, struct message_status *message_status)
{
    return run((struct arguments){file, WRITE | AT, offset, base, count, type}, message_status);
}

status api_file_iwrite_at(struct file *file, int64_t offset, const void *base, int64_t count,
                          struct datatype *type, struct request **request)
{
    return start((struct arguments){file, WRITE | AT, offset, base, count, type}, request);
}

status api_file_write_shared(struct file *file, const void *base, int64_t count, struct datatype *type,
                             struct message_status *message_status)
{
    return run((struct arguments){file, WRITE | SHARED, 0, base, count, type}, message_status);
}

status api_file_iwrite_shared(struct file *file, const void *base, int64_t count, struct datatype *type,
                              struct request **request)
{
    return start((struct arguments){file, WRITE | SHARED, 0, base, count, type}, request);
}

status api_file_write_all(struct file *file, const void *base, int64_t count, struct datatype *type,
                          struct message_status *message_status)
{
    return run((struct arguments){file, WRITE | ALL, 0, base, count, type}, message_status);
}

status api_file_iwrite_all(struct file *file, const void *base, int64_t count, struct datatype *type,
                           struct request **request)
{
    return start((struct arguments){file, WRITE | ALL, 0, base, count, type}, request);
}

status api_file_write_all_begin(struct file *file, const void *base, int64_t count, struct datatype *type)
{
    return begin((struct arguments){file, WRITE | ALL, 0, base, count, type});
}

status api_file_write_all_end(struct file *file, UNUSED const void *base,
                              struct message_status *message_status)
{
    return end(file, message_status);
}

status api_file_write_at_all(struct file *file, int64_t offset, const void *base, int64_t count,
                             struct datatype *type, struct message_status *message_status)
{
    return run((struct arguments){file, WRITE | AT | ALL, offset, base, count, type}, message_status);
}

status api_file_iwrite_at_all(struct file *file, int64_t offset, const void *base, int64_t count,
                              struct datatype *type, struct request **request)
{
    return start((struct arguments){file, WRITE | AT | ALL, offset, base, count, type}, request);
}

status api_file_write_at_all_begin(struct file *file, int64_t offset, const void *base, int64_t count,
                                   struct datatype *type)
{
    return begin((struct arguments){file, WRITE | AT | ALL, offset, base, count, type});
}

status api_file_write_at_all_end(struct file *file, UNUSED const void *base,
                                 struct message_status *message_status)
{
    return end(file, message_status);
}

status api_file_write_ordered(struct file *file, const void *base, int64_t count, struct datatype *type,
                              struct message_status *message_status)
{
    return run((struct arguments){file, WRITE | SHARED | ALL, 0, base, count, type}, message_status);
}

status api_file_write_ordered_begin(struct file *file, const void *base, int64_t count, struct datatype *type)
{
    return begin((struct arguments){file, WRITE | SHARED | ALL, 0, base, count, type});
}

status api_file_write_ordered_end(struct file *file, UNUSED const void *base,
                                  struct message_status *message_status)
{
    return end(file, message_status);
}
