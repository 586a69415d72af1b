// The calls that read and write. They differ in direction, in who takes part, in where the data goes, and in
// when they return.
#include "io/access.h"
#include "api/calls.h"
#include "api/checks.h"
#include "api/io/file.h"

// SHARED with ALL is an ordered access. With neither AT nor SHARED, the individual pointer applies.
enum { READ = 0, WRITE = 1, ALL = 2, AT = 4, SHARED = 8 };

struct file_arguments {
    struct file *file;
    unsigned form;
    int64_t offset;
    const void *base;
    int64_t count;
    struct datatype *type;
};

static status check(const struct file_arguments *given, struct file_access *access)
{
    struct file *file = given->file;
    TRY(check_elements(given->base, given->count, given->type));
    TRY(check_file_allows(file, access->writing));
    if (!(given->form & SHARED))
        TRY(check_not_sequential(file));
    if (given->form & AT)
        TRY(file_locate(file, given->offset, MPI_SEEK_SET, 0, &access->offset));
    TRY(file_access_set_data(access, given->base, given->count, given->type));
    // Reading from an empty view is reading at the end of the file.
    if (!access->writing && file->view.filetype->size == 0)
        access->bytes = 0;
    return OK;
}

static status take_position(const struct file_arguments *given, struct file_access *access, status checks)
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

static struct file_access prepare(const struct file_arguments *given, status checks)
{
    struct file_access access = {given->file, given->form & WRITE, .collective = given->form & ALL};
    access.error = take_position(given, &access, checks ? checks : check(given, &access));
    if (access.error)
        access.bytes = 0;
    return access;
}

static status run(struct file_arguments given, struct message_status *message_status)
{
    struct file_access access = prepare(&given, OK);
    status error = file_access_run(&access, message_status);
    // As with read(2), the pointer stops at the end of the file, or at a failure.
    if (!(given.form & (AT | SHARED)) && given.file->pointer == access.offset + access.bytes)
        given.file->pointer =
            access.offset + round_up(access.moved, access.moved < access.bytes ? given.file->etype_bytes : 1);
    return error;
}

static status start(struct file_arguments given, struct request **request)
{
    struct file_access access = prepare(&given, OK);
    return file_access_start(&access, false, request);
}

static status begin(struct file_arguments given)
{
    struct file *file = given.file;
    status checks =
        file->split ? fail(MPI_ERR_IO, "a split collective on %s has not been ended", file->disk.path) : OK;
    struct file_access access = prepare(&given, checks);
    return file_access_start(&access, true, &file->split);
}

static status end(struct file *file, struct message_status *message_status)
{
    if (!file->split)
        return fail(MPI_ERR_IO, "no split collective on %s has begun", file->disk.path);
    request_wait(file->split);
    return request_finish(&file->split, message_status);
}

// `pointer` is the type of the call's buffer.
#define BLOCKING(name, pointer, form)                                                                        \
    status name(struct file *file, pointer base, int64_t count, struct datatype *type,                       \
                struct message_status *message_status)                                                       \
    {                                                                                                        \
        return run((struct file_arguments){file, form, 0, base, count, type}, message_status);               \
    }
#define BLOCKING_AT(name, pointer, form)                                                                     \
    status name(struct file *file, int64_t offset, pointer base, int64_t count, struct datatype *type,       \
                struct message_status *message_status)                                                       \
    {                                                                                                        \
        return run((struct file_arguments){file, AT | (form), offset, base, count, type}, message_status);   \
    }
#define NONBLOCKING(name, pointer, form)                                                                     \
    status name(struct file *file, pointer base, int64_t count, struct datatype *type,                       \
                struct request **request)                                                                    \
    {                                                                                                        \
        return start((struct file_arguments){file, form, 0, base, count, type}, request);                    \
    }
#define NONBLOCKING_AT(name, pointer, form)                                                                  \
    status name(struct file *file, int64_t offset, pointer base, int64_t count, struct datatype *type,       \
                struct request **request)                                                                    \
    {                                                                                                        \
        return start((struct file_arguments){file, AT | (form), offset, base, count, type}, request);        \
    }
#define BEGIN(name, pointer, form)                                                                           \
    status name(struct file *file, pointer base, int64_t count, struct datatype *type)                       \
    {                                                                                                        \
        return begin((struct file_arguments){file, form, 0, base, count, type});                             \
    }
#define BEGIN_AT(name, pointer, form)                                                                        \
    status name(struct file *file, int64_t offset, pointer base, int64_t count, struct datatype *type)       \
    {                                                                                                        \
        return begin((struct file_arguments){file, AT | (form), offset, base, count, type});                 \
    }
#define END(name, pointer)                                                                                   \
    status name(struct file *file, UNUSED pointer base, struct message_status *message_status)               \
    {                                                                                                        \
        return end(file, message_status);                                                                    \
    }

BLOCKING(api_file_read, void *, READ)
NONBLOCKING(api_file_iread, void *, READ)
BLOCKING_AT(api_file_read_at, void *, READ)
NONBLOCKING_AT(api_file_iread_at, void *, READ)
BLOCKING(api_file_read_shared, void *, READ | SHARED)
NONBLOCKING(api_file_iread_shared, void *, READ | SHARED)
BLOCKING(api_file_read_all, void *, READ | ALL)
NONBLOCKING(api_file_iread_all, void *, READ | ALL)
BEGIN(api_file_read_all_begin, void *, READ | ALL)
END(api_file_read_all_end, void *)
BLOCKING_AT(api_file_read_at_all, void *, READ | ALL)
NONBLOCKING_AT(api_file_iread_at_all, void *, READ | ALL)
BEGIN_AT(api_file_read_at_all_begin, void *, READ | ALL)
END(api_file_read_at_all_end, void *)
BLOCKING(api_file_read_ordered, void *, READ | SHARED | ALL)
BEGIN(api_file_read_ordered_begin, void *, READ | SHARED | ALL)
END(api_file_read_ordered_end, void *)

BLOCKING(api_file_write, const void *, WRITE)
NONBLOCKING(api_file_iwrite, const void *, WRITE)
BLOCKING_AT(api_file_write_at, const void *, WRITE)
NONBLOCKING_AT(api_file_iwrite_at, const void *, WRITE)
BLOCKING(api_file_write_shared, const void *, WRITE | SHARED)
NONBLOCKING(api_file_iwrite_shared, const void *, WRITE | SHARED)
BLOCKING(api_file_write_all, const void *, WRITE | ALL)
NONBLOCKING(api_file_iwrite_all, const void *, WRITE | ALL)
BEGIN(api_file_write_all_begin, const void *, WRITE | ALL)
END(api_file_write_all_end, const void *)
BLOCKING_AT(api_file_write_at_all, const void *, WRITE | ALL)
NONBLOCKING_AT(api_file_iwrite_at_all, const void *, WRITE | ALL)
BEGIN_AT(api_file_write_at_all_begin, const void *, WRITE | ALL)
END(api_file_write_at_all_end, const void *)
BLOCKING(api_file_write_ordered, const void *, WRITE | SHARED | ALL)
BEGIN(api_file_write_ordered_begin, const void *, WRITE | SHARED | ALL)
END(api_file_write_ordered_end, const void *)
