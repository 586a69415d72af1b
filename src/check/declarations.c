// Compares a datatype with the type that the program declared for its buffer: that of a local variable, or of
// what a local pointer points to.
#include "base/memory.h"
#include "check/check.h"
#include "check/extents.h"
#include "datatype/signature.h"

#include <inttypes.h>

enum { VALUES_COMPARED = 32, POINTERS_MAX = 8 };

// In rising order of how well a datatype fits.
enum fit { FIT_UNKNOWN, FIT_WRONG, FIT_OTHER_SIGN, FIT_RIGHT };

struct fitting {
    struct side elements;
    const struct extent *variable;
    int64_t packed; // how many bytes of the elements have been visited
    int values;
    enum fit fit;
    // The value that fits worst.
    const struct datatype *basic;
    int64_t offset;
    struct scalar declared;
};

static bool is_integer(enum arithmetic arithmetic)
{
    return arithmetic == ARITHMETIC_SIGNED || arithmetic == ARITHMETIC_UNSIGNED;
}

static bool take_displacement(void *subject, int64_t displacement, UNUSED int64_t bytes)
{
    *(int64_t *)subject = displacement;
    return false;
}

static void fit_value(struct fitting *fitting, const struct datatype *basic)
{
    int64_t offset = 0;
    datatype_each_run(fitting->elements.type, fitting->packed, 1, take_displacement, &offset);
    offset += (intptr_t)fitting->elements.base - (intptr_t)fitting->variable->start;
    struct scalar declared;
    if (basic->size == 1 || (!is_integer(basic->arithmetic) && basic->arithmetic != ARITHMETIC_REAL) ||
        !variable_scalar_at(fitting->variable, offset, &declared))
        return;
    enum fit fit = declared.offset != offset || declared.bytes != basic->size         ? FIT_WRONG
                   : declared.arithmetic == basic->arithmetic                         ? FIT_RIGHT
                   : is_integer(declared.arithmetic) && is_integer(basic->arithmetic) ? FIT_OTHER_SIGN
                                                                                      : FIT_WRONG;
    if (fitting->fit != FIT_UNKNOWN && fit >= fitting->fit)
        return;
    fitting->fit = fit;
    fitting->basic = basic;
    fitting->offset = offset;
    fitting->declared = declared;
}

// Returns an error only to stop the walk.
static status fit_values(void *subject, struct datatype *basic, int64_t count)
{
    struct fitting *fitting = subject;
    for (; count > 0 && fitting->values++ < VALUES_COMPARED; count--, fitting->packed += basic->size)
        fit_value(fitting, basic);
    return count > 0 ? MPI_ERR_TRUNCATE : OK;
}

static struct fitting fit_to(struct side elements, const struct extent *variable)
{
    struct fitting fitting = {.elements = elements, .variable = variable};
    datatype_each_basic(elements.type, 0, side_bytes(&elements), fit_values, &fitting);
    return fitting;
}

// Programs also use arrays as raw storage. So a misfit is an error only if the datatype is plainly meant to
// describe the variable: it has a value for each of its numbers, or is a struct of its size.
static void report_misfit(const struct operation *operation, const struct fitting *fitting, bool is_pointer)
{
    const struct datatype *type = fitting->elements.type;
    const struct extent *variable = fitting->variable;
    if (fitting->fit == FIT_UNKNOWN || fitting->fit == FIT_RIGHT)
        return;
    bool is_whole =
        (uintptr_t)fitting->elements.base == variable->start &&
        (type->element
             ? !is_pointer && !fitting->declared.is_member &&
                   side_bytes(&fitting->elements) / fitting->basic->size * fitting->declared.bytes ==
                       variable->bytes
             : fitting->declared.is_member && (type->extent == variable->bytes ||
                                               type->extent * fitting->elements.count == variable->bytes));
    report_mistake(fitting->fit == FIT_WRONG && is_whole ? ERROR : NOTE, operation->caller, NULL,
                   "the datatype has %s at byte %" PRId64 ", but the variable '%s' %s %s%s",
                   fitting->basic->name, fitting->offset, variable->name, is_pointer ? "points to" : "holds",
                   fitting->declared.offset == fitting->offset ? "" : "part of ",
                   fitting->declared.type_name);
}

void declarations_compare(const struct operation *operation, struct side elements,
                          const struct extent *variable)
{
    if (variable && variable->type) {
        struct fitting fitting = fit_to(elements, variable);
        report_misfit(operation, &fitting, false);
        return;
    }
    // Pointers of several types may hold one address, and the best fit counts.
    struct extent pointees[POINTERS_MAX];
    struct fitting best = {.fit = FIT_UNKNOWN};
    for (int i = pointers_find((uintptr_t)elements.base, pointees, POINTERS_MAX); i-- > 0;) {
        struct fitting fitting = fit_to(elements, &pointees[i]);
        best = fitting.fit > best.fit ? fitting : best;
    }
    report_misfit(operation, &best, true);
}
