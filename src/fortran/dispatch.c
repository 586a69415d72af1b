// Chooses the binding for each Fortran call, when the program first makes it.
//
//   mpi_send_ --route--> dunlin_fortran_send --> api_send                           usually
//             \--------> dispatch --> dunlin_fortran_send_via_c --> MPI_Send      if a tool has its own
//
// A route first leads here. It is then pointed at the direct binding, unless a profiling tool has replaced
// the C function or the compiler's flags call for a look at the arguments.
#include "base/install.h"
#include "fortran/compiler_flags.h"
#include "fortran/via_c.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

// ROUTE in forward.h lays these out. Threads that race to fill one store the same values.
struct dispatch_route {
    _Atomic user_function jump;       // where the stub goes
    _Atomic user_function binding;    // NULL before the first call
    _Atomic user_function c_function; // the tool's, or NULL
    char strings[];                   // the binding's name, the C function's or "", and the signature
};

static void *own_library;

static void prepare(void)
{
    own_library = dlopen(install_library(), RTLD_LAZY | RTLD_NOLOAD);
    flags_examine_program();
}

static const char *next_string(const char *string)
{
    return string + strlen(string) + 1;
}

static user_function find_binding(const char *name, const char *suffix)
{
    SCOPED char *symbol = format_string("dunlin_fortran_%s%s", name, suffix);
    user_function binding = (user_function)dlsym(own_library, symbol);
    if (!binding)
        die("Dunlin's Fortran library needs %s, which its C library lacks. Are they of different releases?",
            symbol);
    return binding;
}

// NULL if the C function of that name is Dunlin's own.
static user_function find_replacement(const char *c_name)
{
    void *function = *c_name ? dlsym(RTLD_DEFAULT, c_name) : NULL;
    return function && function != dlsym(own_library, c_name) ? (user_function)function : NULL;
}

static void resolve(struct dispatch_route *route)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    const char *name = route->strings, *c_name = next_string(name);
    bool checked = flags_affect_call(name, next_string(c_name));
    route->c_function = find_replacement(c_name);
    route->binding = find_binding(name, route->c_function ? "_via_c" : "");
    if (!route->c_function && !checked)
        route->jump = route->binding;
}

EXPORT user_function dunlin_fortran_dispatch(struct dispatch_route *route, void **in_registers,
                                             void **on_stack)
{
    if (!route->binding)
        resolve(route);
    const char *c_name = next_string(route->strings);
    flags_adjust_call(c_name + (*c_name == 'P'), next_string(c_name),
                      (struct arguments){in_registers, on_stack});
    chosen_c_function = route->c_function;
    return route->binding;
}
