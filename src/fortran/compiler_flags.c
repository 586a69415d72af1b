#include "fortran/compiler_flags.h"

#include "api/env/abi.h"
#include "base/settings.h"
#include "fortran/object_file.h"
#include "fortran/via_c.h"

#include <dlfcn.h>
#include <string.h>

#if defined(__x86_64__)
enum { ARGUMENT_REGISTERS = 6 };
#else
enum { ARGUMENT_REGISTERS = 8 };
#endif

// mpif.h has a variable of each default type in a common block. Defining them here makes the linker export
// the program's copies, with their sizes.
EXPORT _Alignas(32) int dunlin_fortran_integer_;
EXPORT _Alignas(32) float dunlin_fortran_real_;
EXPORT _Alignas(32) double dunlin_fortran_double_;

enum default_type { INTEGER, REAL, DOUBLE, DEFAULT_TYPES };

static const struct {
    const char *name, *common;
    size_t bytes;
    const char *flag, *remedy;
} default_types[DEFAULT_TYPES] = {
    {"INTEGER or LOGICAL", "dunlin_fortran_integer_", sizeof(int), "-fdefault-integer-8",
     "Name the size, as in MPI_INTEGER8"},
    {"REAL", "dunlin_fortran_real_", sizeof(float), "-fdefault-real-N", "Name the size, as in MPI_REAL8"},
    {"DOUBLE PRECISION", "dunlin_fortran_double_", sizeof(double), "-fdefault-real-N",
     "Name the size, as in MPI_REAL8 or MPI_REAL16, or add -fdefault-double-8"},
};

#define DATATYPE(name, type)                                                                                 \
    {                                                                                                        \
        "MPI_" #name, type, TYPE_##name                                                                      \
    }
static const struct {
    const char *name;
    enum default_type type;
    uint32_t id;
} default_datatypes[] = {
    DATATYPE(INTEGER, INTEGER),
    DATATYPE(2INTEGER, INTEGER),
    DATATYPE(LOGICAL, INTEGER),
    DATATYPE(REAL, REAL),
    DATATYPE(2REAL, REAL),
    DATATYPE(COMPLEX, REAL),
    DATATYPE(DOUBLE_PRECISION, DOUBLE),
    DATATYPE(2DOUBLE_PRECISION, DOUBLE),
    DATATYPE(DOUBLE_COMPLEX, DOUBLE),
};

#define DESCRIBE_COMMON(type, name) {#name, (char *)&(name), sizeof(type)},
static const struct common {
    const char *name;
    char *address;
    size_t bytes;
} commons[] = {EACH_COMMON(DESCRIBE_COMMON)};

// What the program's files show. It is constant after the first Fortran call.
static struct {
    const char *widened_in[DEFAULT_TYPES]; // the file's name, or NULL
    const char *wide_sentinels_in;         // another MPI's mpif.h was compiled with 8-byte integers
    struct renamed_common {
        uintptr_t address;
        const struct common *original;
    } * renamed;
    int renamed_count;
} found;

#define WAIVER "If the program allows for that, as it must with other MPIs, set DUNLIN_FORTRAN_CHECK_FLAGS=0"

static void refuse(const char *file, const char *reason)
{
    if (settings.fortran_check_flags)
        die("%s was compiled with %s. " WAIVER, file, reason);
}

static void refuse_wide_integers(const char *file)
{
    refuse(file, "mpif.h and -fdefault-integer-8, but MPI's counts, handles and statuses have 4 bytes");
}

// Whether the names are the same, but for their case and trailing underscores. `usual` ends with one.
static bool is_spelling_of(const char *name, const char *usual)
{
    size_t length = strlen(usual) - 1;
    return (*name | ' ') == *usual && usual[length] == '_' && strncasecmp(name, usual, length) == 0 &&
           !name[length + strspn(name + length, "_")];
}

// Gives 1 for a common block that holds sentinels.
static int note_common(const struct object_file *file, const char *name, const Elf64_Sym *symbol)
{
    if (ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT || symbol->st_shndx == SHN_UNDEF)
        return 0;
    for (enum default_type type = 0; type < DEFAULT_TYPES; type++)
        if (is_spelling_of(name, default_types[type].common) && symbol->st_size > default_types[type].bytes) {
            found.widened_in[type] = file->name;
            if (type == INTEGER)
                refuse_wide_integers(file->name);
        }
    for (const struct common *common = commons; common < commons + LENGTH(commons); common++) {
        if (!is_spelling_of(name, common->name))
            continue;
        if (common->address == FORTRAN_SENTINEL(bottom) && symbol->st_size == 2 * common->bytes)
            found.wide_sentinels_in = file->name;
        if (strcmp(name, common->name) != 0) {
            found.renamed = room_for_one_more(found.renamed, found.renamed_count, sizeof *found.renamed);
            found.renamed[found.renamed_count++] =
                (struct renamed_common){file->load_address + symbol->st_value, common};
        }
        return 1;
    }
    return 0;
}

// Gives 1 for the import of a Fortran MPI call under another name than the usual mpi_name_.
static int is_renamed_call(UNUSED const struct object_file *file, const char *name, const Elf64_Sym *symbol)
{
    if (symbol->st_shndx != SHN_UNDEF || strncasecmp(name, "mpi_", 4) != 0)
        return 0;
    SCOPED char *usual = format_string("%s_", name);
    size_t length = strlen(name);
    while (length > 0 && name[length - 1] == '_')
        length--;
    usual[length + 1] = '\0';
    // C's names have both cases.
    bool has_upper = false, has_lower = false;
    for (char *at = usual; *at; at++) {
        has_lower |= *at >= 'a' && *at <= 'z';
        if (*at >= 'A' && *at <= 'Z')
            has_upper = true, *at |= ' ';
    }
    return has_upper != has_lower && strcmp(name, usual) != 0 && dlsym(RTLD_DEFAULT, usual);
}

// -g records the flags too, but that is ignored for a program that was built and tested with another MPI.
static bool was_given(const struct object_file *file, const char *flag)
{
    return section_contains(file, ".GCC.command.line", "", flag) ||
           (abi_identity.major > 0 && section_contains(file, ".debug_str", "GNU Fortran", flag));
}

static void examine(const struct object_file *file)
{
    if (was_given(file, "-finteger-4-integer-8") || was_given(file, "-freal-4-real-") ||
        was_given(file, "-freal-8-real-"))
        refuse(file->name,
               "-finteger-4-integer-8 or -freal-M-real-N, so its types are not the size of MPI's");
    if (was_given(file, "-fdefault-integer-8"))
        found.widened_in[INTEGER] = file->name;
    if (was_given(file, "-fdefault-real-")) {
        found.widened_in[REAL] = file->name;
        if (!was_given(file, "-fdefault-double-8"))
            found.widened_in[DOUBLE] = file->name;
    }
    // A program exports a common block only if a library has one of the same name.
    int blocks = each_symbol(file, ".dynsym", note_common);
    if (each_symbol(file, ".dynsym", is_renamed_call) && !each_symbol(file, ".symtab", note_common) &&
        !blocks)
        refuse(file->name,
               "-fno-underscoring, -fsecond-underscore or -ff2c, and has no symbols that say where "
               "its MPI_IN_PLACE and other sentinels are. Do not strip it");
}

void flags_examine_program(void)
{
    // MPI_Init reports a bad setting.
    UNUSED status ignored = settings_load();
    each_fortran_file(examine);
    if (!settings.fortran_check_flags)
        memset(found.widened_in, 0, sizeof found.widened_in);
}

static bool is_any_widened(void)
{
    return found.widened_in[INTEGER] || found.widened_in[REAL] || found.widened_in[DOUBLE];
}

bool flags_affect_call(const char *name, const char *signature)
{
    // NWChem and its like have 8-byte integers, start MPI from C, and convert the arguments of their Fortran
    // calls.
    bool starts_mpi = !strcmp(name, "init") || !strcmp(name, "init_thread") || !strcmp(name, "session_init");
    if (starts_mpi && found.wide_sentinels_in)
        refuse_wide_integers(found.wide_sentinels_in);
    return found.renamed_count || (is_any_widened() && signature[strspn(signature, ".")]);
}

static void **argument(struct arguments arguments, int i)
{
    return i < ARGUMENT_REGISTERS ? &arguments.in_registers[i] : &arguments.on_stack[i - ARGUMENT_REGISTERS];
}

static void redirect_sentinel(void **pointer)
{
    for (int i = 0; i < found.renamed_count; i++) {
        uintptr_t offset = (uintptr_t)*pointer - found.renamed[i].address;
        if (offset < found.renamed[i].original->bytes)
            *pointer = found.renamed[i].original->address + offset;
    }
}

static void check_datatype(const char *call, int value)
{
    const struct object *datatype = find_predefined(IN_FORTRAN, OBJECT_DATATYPE, value);
    for (size_t i = 0; datatype && i < LENGTH(default_datatypes); i++) {
        enum default_type type = default_datatypes[i].type;
        if (datatype->id == default_datatypes[i].id && found.widened_in[type])
            die("%s: %s was compiled with %s, which widens %s but not %s. %s. " WAIVER, call,
                found.widened_in[type], default_types[type].flag, default_types[type].name,
                default_datatypes[i].name, default_types[type].remedy);
    }
}

static int count_datatypes(char letter, struct arguments arguments, int i)
{
    switch (letter) {
    case ARGUMENT_DATATYPE: return 1;
    case ARGUMENT_MEMBER_TYPES: return *(int *)*argument(arguments, 0);
    case ARGUMENT_TYPES_BY_PEER: return count_blocks(*(int *)*argument(arguments, i + 1), BLOCK_PER_PEER);
    case ARGUMENT_TYPES_BY_SOURCE: return count_blocks(*(int *)*argument(arguments, i + 1), BLOCK_PER_SOURCE);
    default: return 0;
    }
}

void flags_adjust_call(const char *call, const char *signature, struct arguments arguments)
{
    for (int i = 0; found.renamed_count && signature[i]; i++)
        redirect_sentinel(argument(arguments, i));
    for (int i = 0; is_any_widened() && signature[i]; i++)
        for (int left = count_datatypes(signature[i], arguments, i); left > 0; left--)
            check_datatype(call, ((int *)*argument(arguments, i))[left - 1]);
}
