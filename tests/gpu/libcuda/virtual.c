// The test driver's virtual memory and pools.
#include "state.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static struct resource resources[SLOTS];
static struct window windows[SLOTS];

// ---- Physical allocations

static void drop_if_unused(struct resource *resource)
{
    if (resource->handles + resource->users > 0)
        return;
    close(resource->file);
    counts.objects--;
}

// Takes over the file.
static struct resource *resource_new(struct label label, int file, int share_types)
{
    struct resource *resource = resources;
    while (resource->handles + resource->users > 0)
        forbid(++resource == resources + SLOTS, "too many physical allocations");
    *resource = (struct resource){
        .label = label, .id = ++ids, .file = file, .share_types = share_types, .handles = 1};
    counts.objects++;
    return resource;
}

static int create(struct resource **made, size_t bytes, const struct cuda_properties *properties)
{
    REFUSE_IF(properties->type != CUDA_RESIDENT || properties->location_type != CUDA_ON_DEVICE,
              INVALID_VALUE);
    REFUSE_IF((unsigned)properties->device >= DEVICES, INVALID_DEVICE);
    struct label label;
    memset(&label, 0, sizeof label);
    label.device = properties->device;
    label.bytes = bytes;
    int file = memfd_create("test device", MFD_CLOEXEC);
    forbid(ftruncate(file, (off_t)(GRANULE + bytes)) != 0 || write(file, &label, sizeof label) < 0,
           "no room for a file");
    *made = resource_new(label, file, properties->share_types);
    return CUDA_OK;
}

static struct resource *held(uintptr_t handle)
{
    struct resource *resource = (struct resource *)handle;
    forbid(handle - (uintptr_t)resources >= sizeof resources || resource->handles == 0,
           "a handle is not valid");
    return resource;
}

static int let_go(struct resource *resource)
{
    resource->handles--;
    drop_if_unused(resource);
    return CUDA_OK;
}

// A number that has been closed and opened again names another file, or is the one that is noted now.
static void note_export(int file)
{
    static ino_t inodes[2 * SLOTS];
    struct stat facts;
    long open = 0;
    for (int each = 0; each < 2 * SLOTS; each++) {
        if ((each != file && !inodes[each]) || fstat(each, &facts) != 0)
            continue;
        inodes[each] = each == file ? facts.st_ino : inodes[each];
        open += inodes[each] == facts.st_ino;
    }
    counts.exports++;
    counts.most_files = open > counts.most_files ? open : counts.most_files;
}

static int export_resource(void *file, struct resource *resource, int type, uint64_t flags)
{
    REFUSE_IF(flags || type != CUDA_SHARE_BY_FILE || !(resource->share_types & type) || resource->is_imported,
              INVALID_VALUE);
    *(int *)file = dup(resource->file);
    note_export(*(int *)file);
    return *(int *)file < 0 ? OUT_OF_MEMORY : CUDA_OK;
}

static int import_resource(struct resource **made, void *file_by_value, int type)
{
    struct label label;
    int file = (int)(intptr_t)file_by_value;
    REFUSE_IF(type != CUDA_SHARE_BY_FILE, INVALID_VALUE);
    forbid(pread(file, &label, sizeof label, 0) != sizeof label, "a file is not one that was exported");
    *made = resource_new(label, fcntl(file, F_DUPFD_CLOEXEC, 0), type);
    (*made)->is_imported = true;
    counts.maps++;
    return CUDA_OK;
}

static int grant(unsigned *granted, const struct resource *resource, const struct cuda_access *access,
                 size_t count)
{
    for (size_t i = 0; i < count; i++) {
        REFUSE_IF(access[i].location_type != CUDA_ON_DEVICE || access[i].flags != CUDA_READ_WRITE,
                  INVALID_VALUE);
        REFUSE_IF((unsigned)access[i].device >= DEVICES ||
                      !are_peers(access[i].device, resource->label.device),
                  INVALID_DEVICE);
        *granted |= 1U << access[i].device;
    }
    return CUDA_OK;
}

// ---- Virtual memory

struct window *window_at(uint64_t address)
{
    for (struct window *window = windows; window < windows + SLOTS; window++)
        if (window->physical && address - window->start < window->bytes)
            return window;
    return NULL;
}

// Whether all of it is mapped, and open to those devices.
bool is_mapped(uint64_t start, size_t bytes, unsigned access)
{
    for (const struct window *window; bytes > 0 && (window = window_at(start));) {
        size_t rest = window->start + window->bytes - start;
        if ((window->access & access) != access)
            break;
        start += rest;
        bytes -= rest < bytes ? rest : bytes;
    }
    return bytes == 0;
}

int cuMemGetAllocationGranularity(size_t *bytes, const struct cuda_properties *properties, int option)
{
    *bytes = GRANULE;
    return properties->type != CUDA_RESIDENT || option != CUDA_SMALLEST_GRANULE ? INVALID_VALUE : CUDA_OK;
}

int cuMemCreate(uint64_t *physical, size_t bytes, const struct cuda_properties *properties, uint64_t flags)
{
    ENTER;
    struct resource *made = NULL;
    int result = flags || !bytes || bytes % GRANULE ? INVALID_VALUE : create(&made, bytes, properties);
    *physical = (uintptr_t)made;
    return result;
}

int cuMemRetainAllocationHandle(uint64_t *physical, void *address)
{
    ENTER;
    const struct window *window = window_at((uintptr_t)address);
    REFUSE_IF(!window, INVALID_VALUE);
    window->physical->handles++;
    *physical = (uintptr_t)window->physical;
    return CUDA_OK;
}

int cuMemRelease(uint64_t physical)
{
    ENTER;
    return let_go(held(physical));
}

int cuMemExportToShareableHandle(void *file, uint64_t physical, int type, uint64_t flags)
{
    ENTER;
    return export_resource(file, held(physical), type, flags);
}

int cuMemImportFromShareableHandle(uint64_t *physical, void *file_by_value, int type)
{
    ENTER;
    struct resource *made = NULL;
    int result = import_resource(&made, file_by_value, type);
    *physical = (uintptr_t)made;
    return result;
}

static char *map_nothing(char *address, size_t bytes)
{
    return mmap(address, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
}

int cuMemAddressReserve(uint64_t *start, size_t bytes, size_t alignment, uint64_t hint, uint64_t flags)
{
    ENTER;
    struct slot *slot = free_slot();
    REFUSE_IF(flags || !bytes || (bytes | hint) % GRANULE || alignment & (alignment - 1), INVALID_VALUE);
    REFUSE_IF(!slot || bytes >= SLOT_BYTES, OUT_OF_MEMORY);
    *slot = (struct slot){.sort = RESERVED, .id = ++ids, .bytes = bytes, .backing = map_nothing(NULL, bytes)};
    *start = start_of(slot);
    counts.objects++;
    return CUDA_OK;
}

static bool has_windows(uint64_t start, size_t bytes)
{
    for (const struct window *window = windows; window < windows + SLOTS; window++)
        if (window->physical && window->start < start + bytes && start < window->start + window->bytes)
            return true;
    return false;
}

int cuMemAddressFree(uint64_t start, size_t bytes)
{
    ENTER;
    struct slot *slot = slot_at(start);
    REFUSE_IF(!slot || slot->sort != RESERVED || start != start_of(slot) || bytes != slot->bytes ||
                  has_windows(start, bytes),
              INVALID_VALUE);
    vacate(slot);
    return CUDA_OK;
}

int cuMemMap(uint64_t start, size_t bytes, size_t offset, uint64_t physical, uint64_t flags)
{
    ENTER;
    struct resource *resource = held(physical);
    const struct slot *slot = slot_at(start);
    REFUSE_IF(flags || offset || bytes != resource->label.bytes || !slot || slot->sort != RESERVED,
              INVALID_VALUE);
    size_t place = start - start_of(slot);
    REFUSE_IF(place % GRANULE || place + bytes > slot->bytes || has_windows(start, bytes), INVALID_VALUE);
    struct window *window = windows;
    while (window->physical)
        REFUSE_IF(++window == windows + SLOTS, OUT_OF_MEMORY);
    REFUSE_IF(mmap(slot->backing + place, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                   resource->file, GRANULE) == MAP_FAILED,
              OUT_OF_MEMORY);
    *window = (struct window){start, bytes, resource, 0};
    resource->users++;
    counts.objects++;
    return CUDA_OK;
}

int cuMemUnmap(uint64_t start, size_t bytes)
{
    ENTER;
    struct window *window = window_at(start);
    REFUSE_IF(!window || window->start != start || window->bytes != bytes, INVALID_VALUE);
    char *backing = slot_at(start)->backing + (start - start_of(slot_at(start)));
    forbid_copies_into(backing, bytes);
    map_nothing(backing, bytes);
    counts.unmaps += window->physical->is_imported;
    counts.objects--;
    window->physical->users--;
    drop_if_unused(window->physical);
    window->physical = NULL;
    return CUDA_OK;
}

int cuMemSetAccess(uint64_t start, size_t bytes, const struct cuda_access *access, size_t count)
{
    ENTER;
    struct window *window = window_at(start);
    REFUSE_IF(!window || window->start != start || window->bytes != bytes, INVALID_VALUE);
    return grant(&window->access, window->physical, access, count);
}

// ---- Pools

int cuMemPoolCreate(void **pool, const struct cuda_properties *properties)
{
    ENTER;
    *pool = memcpy(malloc(sizeof *properties), properties, sizeof *properties);
    return CUDA_OK;
}

int cuMemAllocFromPoolAsync(uint64_t *address, size_t bytes, void *pool, void *stream)
{
    int result = cuMemAllocAsync(address, bytes, stream);
    LOCK;
    if (result == CUDA_OK)
        slot_at(*address)->pool = pool;
    return result;
}
