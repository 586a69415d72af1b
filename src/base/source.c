#include "base/source.h"

#include "base/library.h"
#include "base/list.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"

#include <dlfcn.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium/utils.h>
#include <string.h>

#define LIBDW_FUNCTIONS(X)                                                                                   \
    X(dwfl_begin)                                                                                            \
    X(dwfl_report_elf)                                                                                       \
    X(dwfl_report_end)                                                                                       \
    X(dwfl_module_build_id)                                                                                  \
    X(dwfl_module_getsymtab)                                                                                 \
    X(dwfl_module_getsym_info)                                                                               \
    X(dwfl_module_nextcu)                                                                                    \
    X(dwarf_haspc)                                                                                           \
    X(dwarf_getsrc_die)                                                                                      \
    X(dwarf_linesrc)                                                                                         \
    X(dwarf_lineno)

// Loaded for the first report, so that a job that goes well never pays for it.
LIBRARY_FUNCTIONS(libdw, LIBDW_FUNCTIONS);

struct location {
    const char *file;     // that holds the code, without its folder
    const char *function; // or NULL
    const char *line;     // "halo.c:41", or NULL
};

struct code_file {
    struct list link;
    char *path;
    Dwfl_Module *module;  // NULL if it cannot be read
    struct map locations; // by address
    struct symbol *symbols;
    int symbol_count;
};

// Replaces libdw's own search, which would also ask debuginfod servers.
static int find_debug_file(Dwfl_Module *module, UNUSED void **user_data, UNUSED const char *name,
                           UNUSED Dwarf_Addr base, const char *path, const char *link, GElf_Word checksum,
                           UNUSED char **found)
{
    if (link && !checksum)
        return -1; // a file shared between debug files, which libdw finds on the disk by itself
    const unsigned char *id = NULL;
    GElf_Addr id_address;
    int id_bytes = libdw.dwfl_module_build_id(module, &id, &id_address);
    char hex[2 * 64 + 1] = "00";
    if (id_bytes > 0)
        sodium_bin2hex(hex, sizeof hex, id, (size_t)smaller(id_bytes, 64));

    SCOPED char *by_id = format_string("/usr/lib/debug/.build-id/%.2s/%s.debug", hex, hex + 2);
    int descriptor = open(by_id, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0 || !link)
        return descriptor;
    SCOPED char *beside = format_string("%.*s%s", (int)(basename(path) - path), path, link);
    return open(beside, O_RDONLY | O_CLOEXEC);
}

static Dwfl_Module *open_module(const char *path)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_debug_file};
    Dwfl *session = *path && LIBRARY_LOAD(libdw, "libdw.so.1") == OK ? libdw.dwfl_begin(&callbacks) : NULL;
    if (!session)
        return NULL;
    Dwfl_Module *module = libdw.dwfl_report_elf(session, path, path, -1, 0, true);
    libdw.dwfl_report_end(session, NULL, NULL);
    return module;
}

// libdw's own search by address decodes the whole table each time, and a profile asks for hundreds.
static void list_symbols(struct code_file *file)
{
    int count = libdw.dwfl_module_getsymtab(file->module);
    file->symbols = allocate((size_t)larger(count, 1) * sizeof *file->symbols);
    for (int i = 0; i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr start = 0;
        const char *name = libdw.dwfl_module_getsym_info(file->module, i, &symbol, &start, NULL, NULL, NULL);
        if (name && symbol.st_size && GELF_ST_TYPE(symbol.st_info) != STT_TLS)
            file->symbols[file->symbol_count++] =
                (struct symbol){start, symbol.st_size, GELF_ST_BIND(symbol.st_info), name};
    }
}

static struct code_file *code_file_at(const char *path)
{
    static struct list files = EMPTY_LIST(files);
    list_each(link, &files)
        if (strcmp(container_of(link, struct code_file, link)->path, path) == 0)
            return container_of(link, struct code_file, link);
    struct code_file *file = allocate_zeroed(1, sizeof *file);
    file->path = duplicate_string(path);
    file->module = open_module(path);
    if (file->module)
        list_symbols(file);
    list_append(&files, &file->link);
    return file;
}

// Searches every compilation unit, because clang writes no index of addresses.
static char *find_line(Dwfl_Module *module, uint64_t address)
{
    Dwarf_Addr bias = 0;
    for (Dwarf_Die *unit = NULL; (unit = libdw.dwfl_module_nextcu(module, unit, &bias));) {
        if (libdw.dwarf_haspc(unit, address - bias) != 1)
            continue;
        Dwarf_Line *line = libdw.dwarf_getsrc_die(unit, address - bias);
        const char *source = line ? libdw.dwarf_linesrc(line, NULL, NULL) : NULL;
        int number = 0;
        if (source && libdw.dwarf_lineno(line, &number) == 0)
            return format_string("%s:%d", basename(source), number);
    }
    return NULL;
}

// Of a symbol's several names, the first global one is preferred.
static const struct symbol *find_symbol(const struct code_file *file, uint64_t address)
{
    const struct symbol *found = NULL;
    for (const struct symbol *each = file->symbols; each < file->symbols + file->symbol_count; each++)
        if (address - each->start < each->bytes && (!found || found->binding != STB_GLOBAL))
            found = each;
    return found;
}

const struct symbol *source_symbol_at(const char *path, uint64_t address)
{
    return find_symbol(code_file_at(path), address);
}

Dwfl_Module *source_module(const char *path)
{
    return code_file_at(path)->module;
}

static const char *demangled(const char *name)
{
    void *library = strncmp(name, "_Z", 2) == 0 ? dlopen("libstdc++.so.6", RTLD_LAZY) : NULL;
    if (!library)
        return name;
    char *(*demangle)(const char *name, char *room, size_t *bytes, int *result);
    *(void **)&demangle = dlsym(library, "__cxa_demangle");
    const char *readable = demangle(name, NULL, NULL, NULL);
    return readable ? readable : name;
}

// A rank that crashed may have overwritten its backtrace. The caller frees the path.
static char *path_of(const struct backtrace *trace, uint32_t index)
{
    size_t at = trace->frames[index].file % sizeof trace->files;
    return format_string("%.*s", (int)(sizeof trace->files - at), trace->files + at);
}

static const struct location *location_of(const struct backtrace *trace, uint32_t index)
{
    const struct frame *frame = &trace->frames[index];
    SCOPED char *path = path_of(trace, index);
    struct code_file *file = code_file_at(path);
    struct location *location = map_get(&file->locations, frame->address);
    if (location)
        return location;
    location = allocate_zeroed(1, sizeof *location);
    location->file = *path ? basename(file->path) : "unknown code";
    if (file->module) {
        const struct symbol *function = find_symbol(file, frame->address);
        location->function = function ? demangled(function->name) : NULL;
        location->line = find_line(file->module, frame->address);
    }
    map_put(&file->locations, frame->address, location);
    return location;
}

static bool is_main(const struct location *location)
{
    return location->function && strcmp(location->function, "main") == 0;
}

uint32_t source_frame_count(const struct backtrace *trace)
{
    uint32_t count = (uint32_t)smaller(trace->count, FRAMES_MAX);
    for (uint32_t i = 0; i < count; i++) {
        // libc is recognised by its path, since its debug information takes long to read.
        SCOPED char *path = path_of(trace, i);
        if (i > 0 && (text_after(basename(path), "libc.") || text_after(basename(path), "libpthread.")))
            return i;
        if (is_main(location_of(trace, i)))
            return i + 1;
    }
    return count;
}

char *source_of_frame(const struct backtrace *trace, uint32_t frame)
{
    const struct location *location = location_of(trace, frame);
    if (location->line)
        return duplicate_string(location->line);
    return location->function ? format_string("%.80s in %s", location->function, location->file)
                              : format_string("%s+%#" PRIx64, location->file, trace->frames[frame].address);
}

static void add_caller(char **text, const struct backtrace *trace, uint32_t frame)
{
    SCOPED char *before = *text;
    SCOPED char *caller = source_of_frame(trace, frame);
    *text = format_string("%s, from %s", before, caller);
}

char *source_of_call(const struct backtrace *trace, int callers)
{
    if (*trace->script_line)
        return format_string("%.*s", SCRIPT_LINE_BYTES, trace->script_line);
    if (trace->count == 0 || trace->frames[0].file == 0)
        return duplicate_string("");
    char *text = source_of_frame(trace, 0);
    bool has_left = !trace->frames[0].in_library, has_line = has_left && location_of(trace, 0)->line;
    uint32_t count = has_line && !callers ? 1 : source_frame_count(trace);
    // Add the first frame outside the library that made the call, and the first with a source line.
    for (uint32_t i = 1; i < count; i++) {
        const struct location *location = location_of(trace, i);
        if (!has_left && trace->frames[i].file == trace->frames[0].file)
            continue;
        if (location->line ? !has_line || callers-- > 0 : !has_left && location->function)
            add_caller(&text, trace, i);
        has_left |= location->line || location->function;
        has_line |= location->line != NULL;
    }
    return text;
}

const char *source_function(const struct backtrace *trace, uint32_t frame)
{
    const char *function = frame < trace->count ? location_of(trace, frame)->function : NULL;
    return function ? function : "";
}

void source_print_backtrace(const struct backtrace *trace, FILE *out)
{
    if (*trace->script_line)
        fprintf(out, "  the script was at %.*s\n", SCRIPT_LINE_BYTES, trace->script_line);
    uint32_t count = (uint32_t)smaller(trace->count, FRAMES_MAX);
    for (uint32_t i = 0; i < count; i++) {
        const struct location *location = location_of(trace, i);
        fprintf(out, "  #%-2u %s", i, location->function ? location->function : "?");
        if (location->line)
            fprintf(out, " at %s", location->line);
        else
            fprintf(out, " in %s+%#" PRIx64, location->file, trace->frames[i].address);
        uint32_t first = i;
        while (i + 1 < count && location_of(trace, i + 1) == location)
            i++;
        if (i > first)
            fprintf(out, ", %s%u times", i + 1 == FRAMES_MAX ? "at least " : "", i - first + 1);
        fputc('\n', out);
        if (is_main(location))
            break;
    }
}
