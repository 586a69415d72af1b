// ranks: 1 3 5
// Random views, hints and calls among random sets of ranks, against a model of the file that every rank
// keeps.
#include "picking.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    TRIALS = 40,
    TILE_MAX = 300,
    UNITS_MAX = 3000,
    FILE_MAX = 4 * UNITS_MAX + 64,
    NOBODY = -1,
    UNREAD = 0x5a
};

static const char path[] = "random.dat";

// The file is tiles of units, and each unit belongs to one rank or to none.
struct trial {
    int ranks, unit, displacement, tile, tiles, external;
    int owner[TILE_MAX];
    MPI_Datatype etype;
    unsigned char model[FILE_MAX];
    int file_bytes;
};

static void deal_units(struct trial *trial)
{
    int longest = pick(1, 2) == 1 ? 3 : 40, regular = pick(0, 1), length = pick(1, longest);
    trial->tile = pick(1, TILE_MAX);
    trial->tiles = pick(1, UNITS_MAX / trial->tile);
    for (int at = 0, turn = 0; at < trial->tile; turn++) {
        int owner = regular ? turn % trial->ranks : pick(NOBODY, trial->ranks - 1);
        for (int i = regular ? length : pick(1, longest); i > 0 && at < trial->tile; i--)
            trial->owner[at++] = owner;
    }
}

static void set_view(const struct trial *trial, MPI_File file)
{
    int places[TILE_MAX], count = 0;
    for (int i = 0; i < trial->tile; i++)
        if (trial->owner[i] == rank)
            places[count++] = i;
    MPI_Datatype units, filetype;
    MPI_Type_create_indexed_block(count, 1, places, trial->etype, &units);
    MPI_Type_create_resized(units, 0, (MPI_Aint)trial->tile * trial->unit, &filetype);
    MPI_Type_commit(&filetype);
    MPI_Info hints;
    MPI_Info_create(&hints);
    const char *const choices[][4] = {{"cb_buffer_size", "37", "1024", "4000000"},
                                      {"cb_nodes", "1", "2", "100"},
                                      {"ind_rd_buffer_size", "5", "300", "100000"},
                                      {"romio_cb_write", "enable", "automatic", "disable"},
                                      {"romio_cb_read", "enable", "automatic", "disable"},
                                      {"romio_ds_read", "enable", "automatic", "disable"},
                                      {"romio_ds_write", "enable", "automatic", "disable"},
                                      {"ind_wr_buffer_size", "7", "300", "100000"}};
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++)
        MPI_Info_set(hints, choices[i][0], choices[i][pick(1, 3)]);
    MPI_File_set_view(file, trial->displacement, trial->etype, filetype,
                      trial->external ? "external32" : "native", hints);
    MPI_Info_free(&hints);
    MPI_Type_free(&units);
    MPI_Type_free(&filetype);
}

// Where a rank's units lie in the file, in order. Returns how many it has.
static int list_places(const struct trial *trial, int whose, int places[UNITS_MAX])
{
    int count = 0;
    for (int i = 0; i < trial->tiles * trial->tile; i++)
        if (trial->owner[i % trial->tile] == whose)
            places[count++] = trial->displacement + i * trial->unit;
    return count;
}

static unsigned char *byte_in_model(struct trial *trial, int place, int byte)
{
    return &trial->model[place + (trial->external ? trial->unit - 1 - byte : byte)];
}

// Gives the number of units moved. In memory they are `spread` units apart.
static int call(const struct trial *trial, MPI_File file, int form, int writing, int first, void *data,
                int count, int spread)
{
    MPI_Datatype type;
    MPI_Status status;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Type_vector(count, 1, spread, trial->etype, &type);
    MPI_Type_commit(&type);
    MPI_File_seek(file, first, MPI_SEEK_SET);
    if (form == 0)
        writing ? MPI_File_write(file, data, 1, type, &status) : MPI_File_read(file, data, 1, type, &status);
    else if (form == 1)
        writing ? MPI_File_iwrite_at(file, first, data, 1, type, &request)
                : MPI_File_iread_at(file, first, data, 1, type, &request);
    else if (form == 2)
        writing ? MPI_File_iwrite_all(file, data, 1, type, &request)
                : MPI_File_iread_all(file, data, 1, type, &request);
    else if (form == 3)
        writing ? MPI_File_write_all_begin(file, data, 1, type)
                : MPI_File_read_all_begin(file, data, 1, type);
    else
        writing ? MPI_File_write_at_all(file, first, data, 1, type, &status)
                : MPI_File_read_at_all(file, first, data, 1, type, &status);
    MPI_Type_free(&type);
    if (form == 3)
        writing ? MPI_File_write_all_end(file, data, &status) : MPI_File_read_all_end(file, data, &status);
    if (form == 1 || form == 2)
        MPI_Wait(&request, &status);
    int bytes = -1;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    return bytes / trial->unit;
}

static void write_some(struct trial *trial, MPI_File file)
{
    static unsigned char data[2 * 4 * UNITS_MAX];
    int places[UNITS_MAX], form = pick(0, 5), own_first = 0, own_count = 0, spread = pick(1, 2);
    for (int whose = 0; whose < trial->ranks; whose++) {
        int total = list_places(trial, whose, places), first = pick(0, total / 4);
        int count = pick(0, 5) ? total - first - pick(0, total / 4) : 0;
        for (int i = 0; i < count * trial->unit; i++) {
            int unit = i / trial->unit, byte = i % trial->unit, place = places[first + unit];
            *byte_in_model(trial, place, byte) = (unsigned char)pick(0, 255);
            if (whose == rank)
                data[unit * spread * trial->unit + byte] = *byte_in_model(trial, place, byte);
            if (place + trial->unit > trial->file_bytes)
                trial->file_bytes = place + trial->unit;
        }
        if (whose == rank) {
            own_first = first;
            own_count = count;
        }
    }
    EXPECT_EQUAL(call(trial, file, form, 1, own_first, data, own_count, spread), own_count);
}

static void read_some(struct trial *trial, MPI_File file)
{
    static unsigned char data[2 * 4 * UNITS_MAX];
    int places[UNITS_MAX], form = pick(0, 5), spread = pick(1, 2), total = list_places(trial, rank, places);
    int first = pick(0, 1000) * (rank + 1) % (total / 2 + 1), count = total - first, present = 0;
    while (present < count && places[first + present] + trial->unit <= trial->file_bytes)
        present++;
    memset(data, UNREAD, sizeof data);
    EXPECT_EQUAL(call(trial, file, form, 0, first, data, count, spread), present);
    for (int i = 0; i < count * spread * trial->unit; i++) {
        int unit = i / trial->unit / spread, is_gap = i / trial->unit % spread;
        EXPECT_EQUAL(data[i], is_gap || unit >= present
                                  ? UNREAD
                                  : *byte_in_model(trial, places[first + unit], i % trial->unit));
    }
}

static void prefill(struct trial *trial)
{
    trial->file_bytes = trial->displacement + pick(0, trial->tile * trial->tiles) * trial->unit;
    for (int i = 0; i < trial->file_bytes; i++)
        trial->model[i] = (unsigned char)pick(1, 255);
    if (rank == 0) {
        int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
        EXPECT_EQUAL(write(descriptor, trial->model, (size_t)trial->file_bytes), trial->file_bytes);
        close(descriptor);
    }
}

static void compare_file(const struct trial *trial)
{
    static unsigned char contents[FILE_MAX + 1];
    int descriptor = open(path, O_RDONLY);
    EXPECT_EQUAL(read(descriptor, contents, sizeof contents), trial->file_bytes);
    EXPECT(memcmp(contents, trial->model, (size_t)trial->file_bytes) == 0);
    close(descriptor);
}

static void run_trial(struct trial *trial, MPI_Comm comm)
{
    int which = pick(0, 2);
    trial->unit = 1 << which;
    trial->etype = (MPI_Datatype[]){MPI_BYTE, MPI_SHORT, MPI_INT}[which];
    trial->displacement = pick(0, 63);
    trial->external = pick(0, 3) == 0;
    deal_units(trial);
    prefill(trial);
    MPI_File file;
    const char *name = pick(0, 3) ? path : "nfs:random.dat";
    EXPECT_EQUAL(MPI_File_open(comm, name, MPI_MODE_RDWR, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_atomicity(file, pick(0, 7) == 0);
    for (int step = 0; step < 2; step++) {
        set_view(trial, file);
        write_some(trial, file);
        set_view(trial, file);
        read_some(trial, file);
    }
    MPI_File_close(&file);
    if (rank == 0)
        compare_file(trial);
}

TEST(random_accesses_agree_with_a_serial_model)
{
    for (int number = 0; number < TRIALS; number++) {
        seed = (uint64_t)(number + 1000 * size) * 0x9e3779b97f4a7c15U;
        struct trial trial = {.ranks = pick(0, 1) ? size : pick(1, size)};
        MPI_Comm comm;
        MPI_Comm_split(MPI_COMM_WORLD, rank < trial.ranks, rank, &comm);
        if (rank < trial.ranks)
            run_trial(&trial, comm);
        MPI_Comm_free(&comm);
    }
    if (rank == 0)
        unlink(path);
}
