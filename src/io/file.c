#include "io/file.h"

#include "base/settings.h"
#include "coll/by_host.h"
#include "coll/coll.h"
#include "comm/create.h"
#include "io/exchange.h"
#include "io/sieve.h"
#include "io/striping.h"

#include <fcntl.h>
#include <inttypes.h>

static void hold_type(struct datatype **slot, struct datatype *type)
{
    if (type)
        object_retain(&type->object);
    if (*slot)
        object_release(&(*slot)->object);
    *slot = type;
}

static void hold_view(struct file *file, struct datatype *etype, struct datatype *filetype,
                      struct datatype *stored_filetype)
{
    hold_type(&file->etype, etype);
    hold_type(&file->filetype, filetype);
    hold_type(&file->view.filetype, stored_filetype);
}

static void file_destroy(struct object *object)
{
    struct file *file = (struct file *)object;
    hold_view(file, NULL, NULL, NULL);
    errhandler_assign(&file->errhandler, NULL);
    disk_destroy(&file->disk);
    info_free(file->hints.in_use);
    comm_free(file->comm);
}

static status check_mode(int mode)
{
    int access = mode & (MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR);
    int options = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE | MPI_MODE_UNIQUE_OPEN |
                  MPI_MODE_SEQUENTIAL | MPI_MODE_APPEND;
    if (mode & ~(access | options))
        return fail(MPI_ERR_AMODE, "the mode has bits that are no mode of a file");
    if (__builtin_popcount((unsigned)access) != 1)
        return fail(MPI_ERR_AMODE,
                    "the mode needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR");
    if (access == MPI_MODE_RDONLY && (mode & (MPI_MODE_CREATE | MPI_MODE_EXCL)))
        return fail(MPI_ERR_AMODE, "MPI_MODE_RDONLY does not go with MPI_MODE_CREATE or MPI_MODE_EXCL");
    if (access == MPI_MODE_RDWR && (mode & MPI_MODE_SEQUENTIAL))
        return fail(MPI_ERR_AMODE, "MPI_MODE_RDWR does not go with MPI_MODE_SEQUENTIAL");
    return OK;
}

static int access_flags(int mode)
{
    if (mode & MPI_MODE_RDWR)
        return O_RDWR;
    return mode & MPI_MODE_RDONLY ? O_RDONLY : O_WRONLY;
}

// The properties of a file that rank 0 determines and shares.
enum { FOUND_POINTER, FOUND_REGION, FINDINGS };

static status open_first(struct file *file, int64_t found[FINDINGS])
{
    int flags = access_flags(file->mode);
    if (file->mode & MPI_MODE_CREATE)
        flags |=
            O_CREAT | (file->mode & MPI_MODE_EXCL ? O_EXCL : 0) | striping_open_flags(file->hints.in_use);
    TRY(disk_open(&file->disk, flags, (mode_t)file->hints.permissions));
    disk_enter();
    if (flags & O_CREAT)
        striping_apply(file->disk.descriptor, file->hints.in_use);
    // An NFS client may not tell the server of read locks, and a read-only descriptor can take no other kind.
    if (file->disk.writable)
        file->has_locks = sieve_announce_unlocked_writes(&file->disk);
    else
        file->has_locks = !file->disk.on_nfs || file->host_count == 1;
    if (file->has_locks && file->comm->size > 1)
        found[FOUND_REGION] = shared_pointer_claim_region(&file->disk);
    disk_leave();
    return file->mode & MPI_MODE_APPEND ? disk_size(&file->disk, &found[FOUND_POINTER]) : OK;
}

// Only rank 0 creates, so a folder that the hosts do not share is an error, and not several files.
static status open_later(struct file *file, int64_t region)
{
    status error = disk_open_again(&file->disk, access_flags(file->mode));
    if (status_code(error) == MPI_ERR_NO_SUCH_FILE)
        return fail(MPI_ERR_NO_SUCH_FILE,
                    "%s, though rank 0 has opened it; do all ranks name one file that all hosts share?",
                    status_message(error));
    TRY(error);
    disk_enter();
    file->has_locks = shared_pointer_sees_claim(&file->disk, region);
    disk_leave();
    return OK;
}

static status open_everywhere(struct file *file, const struct comm *parent, const struct info *info)
{
    int64_t found[FINDINGS] = {0};
    bool first = file->comm->rank == 0;
    TRY(file_agree_on(file, STEP_OPEN, check_mode(file->mode), file->mode, "the mode"));
    file->host_count = hosts_of(file->comm)->count;
    file_hints_update(&file->hints, info, parent, file->host_count);
    TRY(file_agree(file, STEP_OPEN, first ? open_first(file, found) : OK, found, FINDINGS));
    status error = first ? OK : open_later(file, found[FOUND_REGION]);
    int64_t lacks_locks = !file->has_locks;
    TRY(file_agree(file, STEP_OPEN, error, &lacks_locks, 1));
    file->has_locks = !lacks_locks;
    // With fault tolerance the shared pointer goes in a window. A dead rank's locks vanish, so a pointer kept
    // in locks would silently move backwards.
    TRY(shared_pointer_open(&file->shared_pointer, file->comm, &file->disk,
                            lacks_locks || settings.fault_tolerance ? 0 : found[FOUND_REGION]));
    file->pointer = file->shared_pointer.known = found[FOUND_POINTER];
    return representation_find("native", &file->representation);
}

status file_open(struct comm *comm, const char *name, int mode, const struct info *info, struct file **opened)
{
    struct file *file = object_new(OBJECT_FILE, sizeof *file, file_destroy);
    struct datatype *byte = &builtin_types[TYPE_BYTE];
    errhandler_assign(&file->errhandler, default_file_errhandler);
    file->comm = comm_duplicate(comm);
    file->mode = mode;
    file->etype_bytes = 1;
    hold_view(file, byte, byte, byte);
    disk_init(&file->disk, name);
    status error = open_everywhere(file, comm, info);
    if (error)
        object_drop_handle(&file->object);
    else
        info_set(file->hints.in_use, "filename", name);
    if (!error)
        file->comm->dependence = INDEPENDENT;
    *opened = error ? NULL : file;
    return error;
}

void file_finish_pending(struct file *file)
{
    async_finish(&file->independent_queue);
    async_finish(&file->collective_queue);
}

static status finish_unreported(struct file *file)
{
    file_finish_pending(file);
    status error = file->unreported;
    file->unreported = OK;
    return error;
}

status file_close(struct file *file)
{
    status error = finish_unreported(file);
    if (file->split) {
        keep_first_error(&error, file->split->error);
        request_destroy(file->split);
        file->split = NULL;
    }
    if (file->hints.sync_on_close && !(file->mode & MPI_MODE_DELETE_ON_CLOSE)) {
        disk_enter();
        keep_first_error(&error, disk_flush(&file->disk));
        disk_leave();
    }
    // Closing drops this rank's locks, from which the others read the shared pointer. So wait for them.
    keep_first_error(&error, file_agree(file, STEP_CLOSE, OK, NULL, 0));
    keep_first_error(&error, shared_pointer_close(&file->shared_pointer));
    keep_first_error(&error, disk_close(&file->disk));
    error = file_agree(file, STEP_CLOSE, error, NULL, 0);
    if (file->mode & MPI_MODE_DELETE_ON_CLOSE) {
        status deleted = file->comm->rank == 0 ? disk_delete(&file->disk) : OK;
        if (status_code(deleted) == MPI_ERR_NO_SUCH_FILE)
            deleted = OK;
        keep_first_error(&error, file_agree(file, STEP_CLOSE, deleted, NULL, 0));
    }
    return error;
}

status file_sync(struct file *file)
{
    status error = finish_unreported(file);
    keep_first_error(&error, disk_sync(&file->disk));
    return file_agree(file, STEP_SYNC, error, NULL, 0);
}

status file_set_atomicity(struct file *file, bool atomic)
{
    file_finish_pending(file);
    TRY(file_agree_on(file, STEP_ATOMICITY, OK, atomic, "the atomicity"));
    file->atomic = atomic;
    return OK;
}

status file_resize(struct file *file, status checks, int64_t size,
                   status (*resize)(struct disk *disk, int64_t size))
{
    file_finish_pending(file);
    TRY(file_agree_on(file, STEP_RESIZE, checks, size, "the size"));
    return file_agree(file, STEP_RESIZE, file->comm->rank == 0 ? resize(&file->disk, size) : OK, NULL, 0);
}

status file_locate(struct file *file, int64_t offset, int whence, int64_t current, int64_t *located)
{
    int64_t origin = whence == MPI_SEEK_CUR ? current : 0;
    if (whence == MPI_SEEK_END) {
        TRY(disk_size(&file->disk, &origin));
        origin = round_up(view_end(&file->view, origin), file->etype_bytes);
    } else if (whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR) {
        return fail(MPI_ERR_ARG, "the origin is not one of MPI_SEEK_SET, MPI_SEEK_CUR and MPI_SEEK_END");
    }
    __int128 bytes = origin + (__int128)offset * file->etype_bytes;
    if (bytes < 0 || bytes > FILE_BYTES_MAX)
        return fail(MPI_ERR_ARG, "the offset %" PRId64 " leads %s", offset,
                    bytes < 0 ? "before the start of the view" : "past the end of any possible file");
    *located = (int64_t)bytes;
    return OK;
}

// Once all ranks are here, the highest value that any has seen is the shared pointer.
static status settle_shared(struct file *file, enum file_step step, status checks, int64_t *value)
{
    async_finish(&file->collective_queue);
    *value = file->shared_pointer.known;
    return file_agree(file, step, checks, value, 1);
}

status file_advance_in_order(struct file *file, status checks, int64_t bytes, int64_t *before)
{
    int64_t start = 0, end = bytes;
    TRY(settle_shared(file, STEP_ORDER, checks, &start));
    TRY(coll_scan(&end, 1, TYPE_INT64_T, OP_SUM, file->comm));
    end += start;
    *before = end - bytes;
    TRY(file_agree(file, STEP_ORDER, view_check_range(&file->view, *before, bytes), &end, 1));
    file->shared_pointer.known = end;
    return OK;
}

status file_seek_shared(struct file *file, status checks, int64_t offset, int whence)
{
    int64_t current = 0, target = 0;
    TRY(settle_shared(file, STEP_SEEK, checks, &current));
    status error = file_locate(file, offset, whence, current, &target);
    TRY(file_agree_on(file, STEP_SEEK, error, target, "the position"));
    shared_pointer_reset(&file->shared_pointer, target);
    return file_agree(file, STEP_SEEK, OK, NULL, 0);
}

// A view's datatypes in the file's representation. It holds a reference to each.
struct stored_view {
    const struct representation *representation;
    struct datatype *etype, *filetype;
};

static void stored_view_release(struct stored_view *stored)
{
    hold_type(&stored->etype, NULL);
    hold_type(&stored->filetype, NULL);
}

static status store_view(struct stored_view *stored, struct datatype *etype, struct datatype *filetype,
                         const char *representation)
{
    TRY(representation_find(representation, &stored->representation));
    TRY(representation_stored_type(stored->representation, etype, &stored->etype));
    return representation_stored_type(stored->representation, filetype, &stored->filetype);
}

// Collective, while no rank writes.
static status choose_sieving(struct file *file)
{
    int64_t is_sieving = sieve_suits_view(file);
    TRY(file_agree(file, STEP_VIEW, OK, &is_sieving, 1));
    if (is_sieving == file->is_sieving)
        return OK;
    if (file->comm->rank == 0) {
        disk_enter();
        if (is_sieving)
            sieve_withdraw_unlocked_writes(&file->disk);
        else
            is_sieving = !sieve_announce_unlocked_writes(&file->disk);
        disk_leave();
    }
    status error = file_agree(file, STEP_VIEW, OK, &is_sieving, 1);
    file->is_sieving = is_sieving;
    return error;
}

status file_set_view(struct file *file, status checks, int64_t displacement, struct datatype *etype,
                     struct datatype *filetype, const char *representation, const struct info *info)
{
    __attribute__((cleanup(stored_view_release))) struct stored_view stored = {0};
    int64_t shared = 0;
    file_finish_pending(file);
    status error = checks ? checks : store_view(&stored, etype, filetype, representation);
    // The representation's storage decides the path of a collective access, on which all ranks must agree.
    TRY(file_agree_on(file, STEP_VIEW, error, error ? 0 : stored.representation->storage,
                      "the representation"));
    if (file->mode & MPI_MODE_SEQUENTIAL)
        TRY(settle_shared(file, STEP_VIEW, OK, &shared));
    if (displacement == MPI_DISPLACEMENT_CURRENT)
        displacement =
            file->view.filetype->size ? view_position(&file->view, shared) : file->view.displacement;
    hold_view(file, etype, filetype, stored.filetype);
    file->view.displacement = displacement;
    file->representation = stored.representation;
    file->etype_bytes = larger(stored.etype->size, 1);
    file->pointer = 0;
    if (info)
        file_hints_update(&file->hints, info, file->comm, file->host_count);
    shared_pointer_reset(&file->shared_pointer, 0);
    return choose_sieving(file);
}
