#include "fortran/object_file.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// The dynamic linker never reads the section headers, so a file that runs may have none, or broken ones.
static const Elf64_Shdr *section_at(const struct object_file *file, size_t index)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)file->bytes;
    if (index >= header->e_shnum || header->e_shoff > file->size ||
        index >= (file->size - header->e_shoff) / sizeof(Elf64_Shdr))
        return NULL;
    const Elf64_Shdr *section = (const Elf64_Shdr *)(file->bytes + header->e_shoff) + index;
    return section->sh_offset <= file->size && section->sh_size <= file->size - section->sh_offset ? section
                                                                                                   : NULL;
}

static const char *string_at(const struct object_file *file, size_t table, size_t offset)
{
    const Elf64_Shdr *strings = section_at(file, table);
    if (!strings || offset >= strings->sh_size || file->bytes[strings->sh_offset + strings->sh_size - 1])
        return "";
    return file->bytes + strings->sh_offset + offset;
}

static const Elf64_Shdr *find_section(const struct object_file *file, const char *name)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)file->bytes;
    for (size_t i = 0; i < header->e_shnum; i++) {
        const Elf64_Shdr *section = section_at(file, i);
        if (section && strcmp(string_at(file, header->e_shstrndx, section->sh_name), name) == 0)
            return section;
    }
    return NULL;
}

bool section_contains(const struct object_file *file, const char *section, const char *start,
                      const char *text)
{
    const Elf64_Shdr *found = find_section(file, section);
    if (!found)
        return false;
    const char *at = file->bytes + found->sh_offset, *end = at + found->sh_size;
    while (at < end && (at = memmem(at, (size_t)(end - at), start, strlen(start)))) {
        size_t length = strnlen(at, (size_t)(end - at));
        if (memmem(at, length, text, strlen(text)))
            return true;
        at += length + 1;
    }
    return false;
}

int each_symbol(const struct object_file *file, const char *table, symbol_visitor *visit)
{
    const Elf64_Shdr *section = find_section(file, table);
    if (!section)
        return 0;
    const Elf64_Sym *symbols = (const Elf64_Sym *)(file->bytes + section->sh_offset);
    int sum = 0;
    for (size_t i = 0; i < section->sh_size / sizeof *symbols; i++)
        sum += visit(file, string_at(file, section->sh_link, symbols[i].st_name), &symbols[i]);
    return sum;
}

static bool links_fortran_mpi(const struct dl_phdr_info *library)
{
    const Elf64_Dyn *entries = NULL;
    for (int i = 0; i < library->dlpi_phnum; i++)
        if (library->dlpi_phdr[i].p_type == PT_DYNAMIC)
            entries = (const Elf64_Dyn *)(library->dlpi_addr + library->dlpi_phdr[i].p_vaddr);
    uintptr_t strings = 0;
    for (const Elf64_Dyn *entry = entries; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB)
            strings = entry->d_un.d_ptr;
    // The dynamic linker relocates that entry only where it is writable.
    if (strings && strings < library->dlpi_addr)
        strings += library->dlpi_addr;
    for (const Elf64_Dyn *entry = entries; strings && entry->d_tag != DT_NULL; entry++) {
        const char *name = entry->d_tag == DT_NEEDED ? (const char *)strings + entry->d_un.d_val : "";
        if (strstr(name, "libmpi") &&
            (strstr(name, "fort") || strstr(name, "mpifh") || strstr(name, "usempi")))
            return true;
    }
    return false;
}

struct file_list {
    struct object_file *files;
    int count;
};

static int list_library(struct dl_phdr_info *library, UNUSED size_t size, void *subject)
{
    struct file_list *list = subject;
    if (!*library->dlpi_name || links_fortran_mpi(library)) {
        list->files = room_for_one_more(list->files, list->count, sizeof *list->files);
        list->files[list->count++] = (struct object_file){library->dlpi_name, library->dlpi_addr, NULL, 0};
    }
    return 0;
}

static bool map_file(struct object_file *file, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct stat facts;
    file->size = fstat(fd, &facts) == 0 ? (size_t)facts.st_size : 0;
    file->bytes =
        file->size < sizeof(Elf64_Ehdr) ? MAP_FAILED : mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    return file->bytes != MAP_FAILED;
}

void each_fortran_file(void (*visit)(const struct object_file *file))
{
    // The visits come afterwards, because dlsym under dl_iterate_phdr's lock can deadlock with a dlopen.
    struct file_list list = {0};
    dl_iterate_phdr(list_library, &list);
    for (int i = 0; i < list.count; i++) {
        struct object_file *file = &list.files[i];
        bool is_program = !*file->name;
        if (!map_file(file, is_program ? "/proc/self/exe" : file->name))
            continue;
        file->name = is_program ? program_invocation_name : file->name;
        visit(file);
        munmap((void *)file->bytes, file->size);
    }
    free(list.files);
}
