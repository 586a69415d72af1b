#include "mpirun/host/shared.h"

#include "base/memory.h"
#include "base/settings.h"
#include "boot/protocol.h"
#include "mpirun/text.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int descriptor = -1;
static struct host_file *host_file;

static int create_file(size_t bytes)
{
    int file = memfd_create("dunlin", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, (off_t)bytes))
        die("cannot create shared memory: %s", describe_errno());
    return file;
}

static void *map_file(int file, size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED)
        die("cannot map %zu bytes of shared memory: %m", bytes);
    return memory;
}

void *shared_memory_new(size_t bytes, int *file)
{
    *file = create_file(bytes);
    return map_file(*file, bytes);
}

int shared_file_of(const void *data, size_t bytes)
{
    int file = create_file(bytes);
    if (bytes)
        munmap(memcpy(map_file(file, bytes), data, bytes), bytes);
    return file;
}

char *shared_file_read(int file, size_t *bytes)
{
    struct text text;
    FILE *out = text_open(&text);
    char piece[BUFSIZ];
    for (ssize_t got; (got = read(file, piece, sizeof piece)) > 0;)
        fwrite(piece, 1, (size_t)got, out);
    fclose(out);
    close(file);
    *bytes = text.bytes;
    return text.characters;
}

// The library counts only hosts that have ranks, in the order of their first ranks.
static void fill_tables(void)
{
    struct host_tables tables = host_file_tables(host_file);
    SCOPED struct seen {
        int index, ranks;
    } *seen = allocate_zeroed((size_t)host.setup.host_count, sizeof *seen);
    for (int rank = 0; rank < host_file->size; rank++) {
        int number = host.launch.ranks[rank].host;
        if (seen[number].ranks == 0) {
            seen[number].index = host_file->host_count++;
            snprintf(tables.names[seen[number].index], HOST_NAME_BYTES, "%s", host.setup.names[number]);
        }
        tables.host_of[rank] = seen[number].index;
        tables.local_rank_of[rank] = seen[number].ranks++;
    }
    host_file->host = seen[host.number].index;
    for (int i = 0; i < host.rank_count; i++) {
        tables.local_ranks[i] = host.ranks[i].number;
        tables.local_apps[i] = host.launch.ranks[host.ranks[i].number].app;
    }
}

void host_file_create(bool oversubscribed)
{
    if (strcmp(settings.oversubscribed, "auto") != 0)
        oversubscribed = strcmp(settings.oversubscribed, "yes") == 0;
    const struct launch_facts *facts = &host.launch.facts;
    size_t table_bytes = sizeof(int32_t) * (2 * (size_t)facts->rank_count + 3 * (size_t)host.rank_count) +
                         (size_t)host.setup.host_count * HOST_NAME_BYTES;
    int64_t wait_table_offset = round_up((int64_t)(sizeof *host_file + table_bytes), WAIT_ENTRY_BYTES);
    size_t bytes = (size_t)wait_table_offset + (size_t)host.rank_count * WAIT_ENTRY_BYTES;
    host_file = shared_memory_new(bytes, &descriptor);
    *host_file = (struct host_file){.size = facts->rank_count,
                                    .local_size = host.rank_count,
                                    .universe_size = facts->universe_size,
                                    .oversubscribed = oversubscribed,
                                    .wait_table_offset = wait_table_offset};
    memcpy(host_file->secret, host.setup.secret, sizeof host.setup.secret);
    snprintf(host_file->parent_port, sizeof host_file->parent_port, "%s", host.launch.parent_port);
    fill_tables();
}

void host_file_set_place(int local_rank, place place)
{
    host_file_tables(host_file).local_places[local_rank] = place;
}

void host_file_set_cache_size(int64_t bytes)
{
    if (bytes > 0)
        host_file->cache_bytes = bytes;
}

int host_file_descriptor(void)
{
    return descriptor;
}

void *wait_entry(const struct rank *rank)
{
    static _Alignas(CACHE_LINE) char blank[WAIT_ENTRY_BYTES];
    return host_file
               ? (char *)host_file + host_file->wait_table_offset + (rank - host.ranks) * WAIT_ENTRY_BYTES
               : blank;
}
