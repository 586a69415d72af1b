// The file calls that move no data.
#include "api/io/file.h"

#include "api/calls.h"
#include "api/strings.h"

#include <inttypes.h>

status check_file_allows(const struct file *file, bool writing)
{
    if (writing && (file->mode & MPI_MODE_RDONLY))
        return fail(MPI_ERR_READ_ONLY, "%s was opened with MPI_MODE_RDONLY", file->disk.path);
    if (!writing && (file->mode & MPI_MODE_WRONLY))
        return fail(MPI_ERR_ACCESS, "%s was opened with MPI_MODE_WRONLY", file->disk.path);
    return OK;
}

status check_not_sequential(const struct file *file)
{
    if (file->mode & MPI_MODE_SEQUENTIAL)
        return fail(MPI_ERR_UNSUPPORTED_OPERATION, "%s was opened with MPI_MODE_SEQUENTIAL", file->disk.path);
    return OK;
}

status api_file_open(struct comm *comm, const char *name, int mode, struct info *info, struct file **file)
{
    *file = NULL;
    if (comm_is_inter(comm))
        return fail(MPI_ERR_COMM, "a file cannot be opened on an intercommunicator");
    return file_open(comm, name, mode, info, file);
}

status api_file_close(struct file **handle)
{
    struct file *file = *handle;
    status error = file_close(file);
    if (error) {
        object_retain(&file->object);
        current_call.error_owner = &file->object;
    }
    object_drop_handle(&file->object);
    *handle = NULL;
    return error;
}

status api_file_delete(const char *name, UNUSED struct info *info)
{
    struct disk disk;
    disk_init(&disk, name);
    status error = disk_delete(&disk);
    disk_destroy(&disk);
    return error;
}

static status check_size(const struct file *file, int64_t size)
{
    if (size < 0)
        return fail(MPI_ERR_ARG, "the size is negative (%" PRId64 ")", size);
    TRY(check_not_sequential(file));
    return check_file_allows(file, true);
}

status api_file_set_size(struct file *file, int64_t size)
{
    return file_resize(file, check_size(file, size), size, disk_resize);
}

status api_file_preallocate(struct file *file, int64_t size)
{
    return file_resize(file, check_size(file, size), size, disk_reserve);
}

status api_file_get_size(struct file *file, int64_t *size)
{
    return disk_size(&file->disk, size);
}

status api_file_get_group(struct file *file, struct group **group)
{
    *group = object_add_handle(&file->comm->group->object);
    return OK;
}

status api_file_get_amode(struct file *file, int *mode)
{
    *mode = file->mode;
    return OK;
}

status api_file_set_info(struct file *file, struct info *info)
{
    file_finish_pending(file);
    file_hints_update(&file->hints, info, file->comm, file->host_count);
    return OK;
}

status api_file_get_info(struct file *file, struct info **info)
{
    *info = info_duplicate(file->hints.in_use);
    return OK;
}

status api_file_set_atomicity(struct file *file, bool atomic)
{
    return file_set_atomicity(file, atomic);
}

status api_file_get_atomicity(struct file *file, bool *atomic)
{
    *atomic = file->atomic;
    return OK;
}

status api_file_sync(struct file *file)
{
    return file_sync(file);
}

static bool starts_no_earlier(void *subject, int64_t displacement, UNUSED int64_t bytes)
{
    int64_t *previous = subject;
    *previous = displacement < *previous ? INT64_MAX : displacement;
    return *previous != INT64_MAX;
}

static status check_order(const struct file *file, const struct datatype *type, const char *role)
{
    if (!type->nonmonotonic)
        return OK;
    int64_t last_start = INT64_MIN;
    datatype_each_run(type, 0, type->size, starts_no_earlier, &last_start);
    if (last_start == INT64_MAX)
        return fail(MPI_ERR_IO,
                    "the %s's displacements decrease; sort them, and permute the data in memory instead",
                    role);
    if (!(file->mode & MPI_MODE_RDONLY))
        return fail(MPI_ERR_IO, "the %s's blocks overlap, which only MPI_MODE_RDONLY allows", role);
    return OK;
}

static status check_view(const struct file *file, int64_t displacement, const struct datatype *etype,
                         const struct datatype *filetype)
{
    if (displacement == MPI_DISPLACEMENT_CURRENT && !(file->mode & MPI_MODE_SEQUENTIAL))
        return fail(MPI_ERR_ARG,
                    "the displacement is MPI_DISPLACEMENT_CURRENT, which needs MPI_MODE_SEQUENTIAL");
    if (displacement != MPI_DISPLACEMENT_CURRENT && (displacement < 0 || displacement > FILE_BYTES_MAX))
        return fail(MPI_ERR_ARG, "the displacement is negative, or too large (%" PRId64 ")", displacement);
    if (!etype || !filetype)
        return fail(MPI_ERR_TYPE, "the %s is null, freed or invalid", etype ? "filetype" : "etype");
    if (!etype->committed || !filetype->committed)
        return fail(MPI_ERR_TYPE, "the %s has not been committed", etype->committed ? "filetype" : "etype");
    if (etype->size ? filetype->size % etype->size : filetype->size)
        return fail(MPI_ERR_TYPE, "a filetype of %" PRId64 " bytes is not made of etypes of %" PRId64,
                    filetype->size, etype->size);
    if (filetype->true_lower_bound < -larger(displacement, 0))
        return fail(MPI_ERR_IO, "the filetype has data before the start of the file");
    TRY(check_order(file, etype, "etype"));
    return check_order(file, filetype, "filetype");
}

status api_file_set_view(struct file *file, int64_t displacement, struct datatype *etype,
                         struct datatype *filetype, const char *representation, struct info *info)
{
    return file_set_view(file, check_view(file, displacement, etype, filetype), displacement, etype, filetype,
                         representation, info);
}

status api_file_get_view(struct file *file, int64_t *displacement, struct datatype **etype,
                         struct datatype **filetype, char *representation)
{
    *displacement = file->view.displacement;
    *etype = datatype_add_handle(file->etype);
    *filetype = datatype_add_handle(file->filetype);
    give_string(file->representation->name, representation, MPI_MAX_DATAREP_STRING);
    return OK;
}

status api_file_get_type_extent(struct file *file, struct datatype *type, int64_t *extent)
{
    struct datatype *stored = NULL;
    TRY(representation_stored_type(file->representation, type, &stored));
    *extent = stored->extent;
    object_release(&stored->object);
    return OK;
}

status api_register_datarep(const char *name, struct conversion_callback read,
                            struct conversion_callback write, struct extent_callback extent,
                            intptr_t extra_state)
{
    if (!extent.function)
        return fail(MPI_ERR_ARG, "the extent function is NULL");
    return representation_register(name, (struct representation){.storage = STORED_BY_PROGRAM,
                                                                 .read = read,
                                                                 .write = write,
                                                                 .extent = extent,
                                                                 .extra_state = extra_state});
}

status api_file_seek(struct file *file, int64_t offset, int whence)
{
    TRY(check_not_sequential(file));
    return file_locate(file, offset, whence, file->pointer, &file->pointer);
}

status api_file_seek_shared(struct file *file, int64_t offset, int whence)
{
    return file_seek_shared(file, check_not_sequential(file), offset, whence);
}

status api_file_get_position(struct file *file, int64_t *offset)
{
    TRY(check_not_sequential(file));
    *offset = file->pointer / file->etype_bytes;
    return OK;
}

status api_file_get_position_shared(struct file *file, int64_t *offset)
{
    TRY(shared_pointer_advance(&file->shared_pointer, 0, offset));
    *offset /= file->etype_bytes;
    return OK;
}

status api_file_get_byte_offset(struct file *file, int64_t offset, int64_t *position)
{
    *position = file->view.displacement;
    TRY(file_locate(file, offset, MPI_SEEK_SET, 0, &offset));
    if (file->view.filetype->size > 0) {
        TRY(view_check_range(&file->view, offset, 1));
        *position = view_position(&file->view, offset);
    }
    return OK;
}
