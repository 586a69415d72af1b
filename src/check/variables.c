// Finds static variables in the symbol table, and local ones by unwinding the stack and reading DWARF.
#include "base/library.h"
#include "base/map.h"
#include "base/memory.h"
#include "check/extents.h"
#include "engine/backtrace.h"
#include "engine/worker.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <unwind.h>

#define LIBDW_FUNCTIONS(X)                                                                                   \
    X(dwfl_module_nextcu)                                                                                    \
    X(dwarf_haspc)                                                                                           \
    X(dwarf_child)                                                                                           \
    X(dwarf_siblingof)                                                                                       \
    X(dwarf_tag)                                                                                             \
    X(dwarf_diename)                                                                                         \
    X(dwarf_attr_integrate)                                                                                  \
    X(dwarf_formref_die)                                                                                     \
    X(dwarf_formudata)                                                                                       \
    X(dwarf_getlocation_addr)                                                                                \
    X(dwarf_aggregate_size)                                                                                  \
    X(dwarf_peel_type)
LIBRARY_FUNCTIONS(libdw, LIBDW_FUNCTIONS);

// As DWARF numbers them.
#ifdef __x86_64__
enum { FRAME_POINTER = 6, STACK_POINTER = 7 };
#else
enum { FRAME_POINTER = 29, STACK_POINTER = 31 };
#endif

// ---- A function's variables, as they are at one instruction

struct frame_layout {
    unsigned base; // the operation that gives the frame base, or 0
    int count;
    struct local {
        struct extent extent; // which starts at an offset from the frame base
        Dwarf_Die type, pointee;
        int64_t pointee_bytes; // 0 unless it is a pointer to a complete type
        bool is_in_scope;
    } * locals;
};

// NOLINTBEGIN(bugprone-macro-parentheses): `child` is declared here
#define each_child(child, parent)                                                                            \
    for (Dwarf_Die child, *more_ = libdw.dwarf_child(parent, &child) == 0 ? &child : NULL; more_;            \
         more_ = libdw.dwarf_siblingof(&child, &child) == 0 ? more_ : NULL)
// NOLINTEND(bugprone-macro-parentheses)

// NULL unless the location is one operation.
static const Dwarf_Op *simple_location(Dwarf_Die *entry, unsigned name, Dwarf_Addr pc)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    bool is_found = libdw.dwarf_attr_integrate(entry, name, &attribute) &&
                    libdw.dwarf_getlocation_addr(&attribute, pc, &operations, &count, 1) == 1;
    return is_found && count == 1 ? operations : NULL;
}

static bool find_type(Dwarf_Die *entry, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    return libdw.dwarf_formref_die(libdw.dwarf_attr_integrate(entry, DW_AT_type, &attribute), type) &&
           libdw.dwarf_peel_type(type, type) == 0;
}

// 0 if it is not known.
static int64_t size_of(Dwarf_Die *type)
{
    Dwarf_Word bytes;
    return libdw.dwarf_aggregate_size(type, &bytes) == 0 ? (int64_t)bytes : 0;
}

static void add_variable(struct frame_layout *layout, Dwarf_Die *entry, Dwarf_Addr pc, bool is_in_scope)
{
    const Dwarf_Op *location = simple_location(entry, DW_AT_location, pc);
    struct local local = {.extent.name = libdw.dwarf_diename(entry)};
    if (!location || location->atom != DW_OP_fbreg || !find_type(entry, &local.type))
        return;
    local.extent.start = location->number;
    local.extent.bytes = size_of(&local.type);
    local.is_in_scope = is_in_scope && local.extent.name;
    if (libdw.dwarf_tag(&local.type) == DW_TAG_pointer_type && find_type(&local.type, &local.pointee))
        local.pointee_bytes = size_of(&local.pointee);
    layout->locals = room_for_one_more(layout->locals, layout->count, sizeof *layout->locals);
    layout->locals[layout->count++] = local;
}

static void add_scope(struct frame_layout *layout, Dwarf_Die *scope, Dwarf_Addr pc)
{
    bool is_in_scope = libdw.dwarf_haspc(scope, pc) == 1;
    each_child(child, scope)
    {
        int tag = libdw.dwarf_tag(&child);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
            add_variable(layout, &child, pc, is_in_scope);
        else if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine)
            add_scope(layout, &child, pc);
    }
}

static void find_function(struct frame_layout *layout, Dwarf_Die *parent, Dwarf_Addr pc)
{
    each_child(child, parent)
    {
        int tag = libdw.dwarf_tag(&child);
        if (tag == DW_TAG_subprogram && libdw.dwarf_haspc(&child, pc) == 1) {
            const Dwarf_Op *base = simple_location(&child, DW_AT_frame_base, pc);
            layout->base = base ? base->atom : 0;
            add_scope(layout, &child, pc);
        } else if (tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
                   tag == DW_TAG_lexical_block) {
            find_function(layout, &child, pc);
        }
        if (layout->base)
            return;
    }
}

static const struct frame_layout *layout_at(uintptr_t instruction)
{
    static struct map layouts;
    struct frame_layout *layout = map_get(&layouts, instruction);
    if (layout)
        return layout;
    layout = allocate_zeroed(1, sizeof *layout);
    map_put(&layouts, instruction, layout);
    uint64_t address;
    const char *path = code_file_of(instruction, &address);
    Dwfl_Module *module = path ? source_module(path) : NULL;
    Dwarf_Addr bias = 0;
    for (Dwarf_Die *unit = NULL;
         module && !layout->base && (unit = libdw.dwfl_module_nextcu(module, unit, &bias));)
        if (libdw.dwarf_haspc(unit, address - bias) == 1)
            find_function(layout, unit, address - bias);
    return layout;
}

// ---- Within a variable

static bool read_number(Dwarf_Die *entry, unsigned name, Dwarf_Word *number)
{
    Dwarf_Attribute attribute;
    return libdw.dwarf_formudata(libdw.dwarf_attr_integrate(entry, name, &attribute), number) == 0;
}

static bool describe_number(Dwarf_Die *type, bool is_member, struct scalar *scalar)
{
    Dwarf_Word encoding = 0;
    read_number(type, DW_AT_encoding, &encoding);
    *scalar = (struct scalar){.bytes = size_of(type), .type_name = libdw.dwarf_diename(type)};
    scalar->arithmetic = encoding == DW_ATE_signed     ? ARITHMETIC_SIGNED
                         : encoding == DW_ATE_unsigned ? ARITHMETIC_UNSIGNED
                         : encoding == DW_ATE_float    ? ARITHMETIC_REAL
                                                       : ARITHMETIC_NONE;
    // Single bytes may stand for anything, except in a member of their own.
    return scalar->type_name && (scalar->bytes == 1 ? is_member : scalar->arithmetic != ARITHMETIC_NONE);
}

static bool find_scalar(Dwarf_Die type, int64_t offset, bool is_member, struct scalar *scalar);

// An empty base class overlaps a member, so padding counts only if nothing else lies there.
static bool find_member(Dwarf_Die *type, int64_t offset, struct scalar *scalar)
{
    bool is_padding = false;
    each_child(child, type)
    {
        int tag = libdw.dwarf_tag(&child);
        Dwarf_Die member;
        Dwarf_Word start;
        if (tag != DW_TAG_member && tag != DW_TAG_inheritance)
            continue;
        if (!read_number(&child, DW_AT_data_member_location, &start) || !find_type(&child, &member) ||
            !size_of(&member))
            return false;
        is_padding = true;
        if ((uint64_t)offset - start >= (uint64_t)size_of(&member))
            continue;
        if (!find_scalar(member, offset - (int64_t)start, true, scalar))
            return false;
        scalar->offset += (int64_t)start;
        scalar->is_member = true;
        if (scalar->bytes)
            return true;
    }
    *scalar = (struct scalar){.offset = offset, .type_name = "padding", .is_member = true};
    return is_padding;
}

static bool find_scalar(Dwarf_Die type, int64_t offset, bool is_member, struct scalar *scalar)
{
    switch (libdw.dwarf_tag(&type)) {
    case DW_TAG_base_type: return describe_number(&type, is_member, scalar);
    case DW_TAG_structure_type:
    case DW_TAG_class_type: return find_member(&type, offset, scalar);
    case DW_TAG_array_type: break;
    default: return false;
    }
    int64_t stride = find_type(&type, &type) ? size_of(&type) : 0;
    if (!stride || !find_scalar(type, offset % stride, false, scalar))
        return false;
    scalar->offset += offset - offset % stride;
    return true;
}

bool variable_scalar_at(const struct extent *variable, int64_t offset, struct scalar *scalar)
{
    return offset >= 0 && offset < variable->bytes &&
           find_scalar(*(const Dwarf_Die *)variable->type, offset, false, scalar);
}

// ---- Frames of this thread

struct frame_search {
    uintptr_t address; // an address in the wanted frame, or 0 for the frame that made the MPI call
    uintptr_t instruction, stack_pointer, frame_pointer; // of the last frame that was visited
    uintptr_t frame_end;                                 // 0 until the frame is found
};

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *subject)
{
    struct frame_search *search = subject;
    // This is the canonical address of the frame that was called, which is where this one starts.
    uintptr_t start = _Unwind_GetCFA(context);
    if (search->address ? start > search->address
                        : search->instruction + 1 == (uintptr_t)current_call.return_address) {
        search->frame_end = search->instruction ? start : 0;
        return _URC_END_OF_STACK;
    }
    search->instruction = _Unwind_GetIP(context) - 1;
    search->stack_pointer = start;
    search->frame_pointer = _Unwind_GetGR(context, FRAME_POINTER);
    return _URC_NO_REASON;
}

static bool load_libdw(void)
{
    static status loaded = -1;
    if (loaded == -1)
        loaded = LIBRARY_LOAD(libdw, "libdw.so.1");
    return loaded == OK;
}

// Returns the frame base, or 0. `address` is as in struct frame_search.
static uintptr_t find_frame(uintptr_t address, const struct frame_layout **layout)
{
    struct frame_search frame = {.address = address};
    if (load_libdw())
        _Unwind_Backtrace(visit_frame, &frame);
    if (!frame.frame_end)
        return 0;
    *layout = layout_at(frame.instruction);
    return (*layout)->base == DW_OP_call_frame_cfa         ? frame.frame_end
           : (*layout)->base == DW_OP_reg0 + FRAME_POINTER ? frame.frame_pointer
           : (*layout)->base == DW_OP_reg0 + STACK_POINTER ? frame.stack_pointer
                                                           : 0;
}

// An optimiser lets variables share memory, so the buffer is judged only if it starts in just one.
static bool find_local(uintptr_t low, struct extent *extent)
{
    const struct frame_layout *layout = NULL;
    uintptr_t base = find_frame(low, &layout);
    const struct local *found = NULL;
    for (int i = 0; base && i < layout->count; i++) {
        const struct local *local = &layout->locals[i];
        if (low - (base + local->extent.start) >= (size_t)local->extent.bytes)
            continue;
        if (found || !local->is_in_scope)
            return false;
        found = local;
    }
    if (found) {
        *extent = found->extent;
        extent->start += base;
        extent->type = &found->type;
    }
    return found;
}

int pointers_find(uintptr_t address, struct extent *pointees, int room)
{
    const struct frame_layout *layout = NULL;
    uintptr_t base = find_frame(0, &layout);
    int count = 0;
    for (int i = 0; base && i < layout->count && count < room; i++) {
        const struct local *local = &layout->locals[i];
        if (local->is_in_scope && local->pointee_bytes && word_at(base + local->extent.start) == address)
            pointees[count++] =
                (struct extent){address, local->pointee_bytes, local->extent.name, .type = &local->pointee};
    }
    return count;
}

bool variable_find(uintptr_t low, struct extent *extent)
{
    uint64_t address;
    const char *path = code_file_of(low, &address);
    if (!path)
        return low > (uintptr_t)__builtin_frame_address(0) && find_local(low, extent);
    const struct symbol *symbol = source_symbol_at(path, address);
    if (symbol)
        *extent = (struct extent){
            .start = low - (address - symbol->start), .bytes = (int64_t)symbol->bytes, .name = symbol->name};
    return symbol;
}
