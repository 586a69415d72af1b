// Finds static variables in the symbol table, and local ones by unwinding the stack and reading DWARF.
#include "base/library.h"
#include "base/map.h"
#include "base/memory.h"
#include "check/extents.h"
#include "engine/backtrace.h"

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
    X(dwarf_peel_type)                                                                                       \
    X(dwarf_bytesize)
LIBRARY_FUNCTIONS(libdw, LIBDW_FUNCTIONS);

#define UNWINDER_FUNCTIONS(X) X(_Unwind_Backtrace) X(_Unwind_GetIP) X(_Unwind_GetCFA) X(_Unwind_GetGR)
LIBRARY_FUNCTIONS(unwinder, UNWINDER_FUNCTIONS);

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

static void describe_elements(Dwarf_Die *type, struct extent *extent)
{
    Dwarf_Attribute attribute;
    Dwarf_Word encoding = 0;
    while (libdw.dwarf_tag(type) == DW_TAG_array_type)
        if (!find_type(type, type))
            return;
    if (libdw.dwarf_tag(type) == DW_TAG_base_type)
        libdw.dwarf_formudata(libdw.dwarf_attr_integrate(type, DW_AT_encoding, &attribute), &encoding);
    extent->arithmetic = encoding == DW_ATE_signed     ? ARITHMETIC_SIGNED
                         : encoding == DW_ATE_unsigned ? ARITHMETIC_UNSIGNED
                         : encoding == DW_ATE_float    ? ARITHMETIC_REAL
                                                       : ARITHMETIC_NONE;
    extent->type_name = libdw.dwarf_diename(type);
    extent->element_bytes = extent->arithmetic && extent->type_name ? libdw.dwarf_bytesize(type) : 0;
}

static void add_variable(struct frame_layout *layout, Dwarf_Die *entry, Dwarf_Addr pc, bool is_in_scope)
{
    const Dwarf_Op *location = simple_location(entry, DW_AT_location, pc);
    Dwarf_Die type;
    Dwarf_Word bytes;
    if (!location || location->atom != DW_OP_fbreg || !find_type(entry, &type) ||
        libdw.dwarf_aggregate_size(&type, &bytes) != 0)
        return;
    struct extent extent = {
        .start = location->number, .bytes = (int64_t)bytes, .name = libdw.dwarf_diename(entry)};
    describe_elements(&type, &extent);
    layout->locals = room_for_one_more(layout->locals, layout->count, sizeof *layout->locals);
    layout->locals[layout->count++] = (struct local){extent, is_in_scope && extent.name};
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

// ---- The frame that holds an address

struct frame_search {
    uintptr_t address;
    uintptr_t instruction, stack_pointer, frame_pointer; // of the last frame that starts below it
    uintptr_t frame_end;                                 // 0 until that is known to hold it
};

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *subject)
{
    struct frame_search *search = subject;
    // This is the canonical address of the frame that was called, which is where this one starts.
    uintptr_t start = unwinder._Unwind_GetCFA(context);
    if (start > search->address) {
        search->frame_end = search->instruction ? start : 0;
        return _URC_END_OF_STACK;
    }
    search->instruction = unwinder._Unwind_GetIP(context) - 1;
    search->stack_pointer = start;
    search->frame_pointer = unwinder._Unwind_GetGR(context, FRAME_POINTER);
    return _URC_NO_REASON;
}

// An optimiser lets variables share memory, so the buffer is judged only if it starts in just one.
static bool find_local(uintptr_t low, struct extent *extent)
{
    static status loaded = -1;
    if (loaded == -1)
        loaded =
            LIBRARY_LOAD(libdw, "libdw.so.1") | LIBRARY_LOAD(unwinder, "libgcc_s.so.1") ? MPI_ERR_OTHER : OK;
    struct frame_search frame = {.address = low};
    if (loaded == OK)
        unwinder._Unwind_Backtrace(visit_frame, &frame);
    const struct frame_layout *layout = frame.frame_end ? layout_at(frame.instruction) : NULL;
    uintptr_t base = !layout                                      ? 0
                     : layout->base == DW_OP_call_frame_cfa       ? frame.frame_end
                     : layout->base == DW_OP_reg0 + FRAME_POINTER ? frame.frame_pointer
                     : layout->base == DW_OP_reg0 + STACK_POINTER ? frame.stack_pointer
                                                                  : 0;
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
    }
    return found;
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
