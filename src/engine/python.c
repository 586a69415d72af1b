#include "engine/python.h"

#include "engine/blocked.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// The interpreter's C interface, as it has been since Python 3.6. Its objects are opaque here.
struct method_definition {
    const char *name;
    void *(*function)(void *self, void *unused);
    int flags;
    const char *help;
};
enum { METHOD_WITHOUT_ARGUMENTS = 4 };

#define PYTHON_FUNCTIONS(X)                                                                                  \
    X(int, Py_IsInitialized, void)                                                                           \
    X(void, Py_DecRef, void *)                                                                               \
    X(void *, Py_BuildValue, const char *, ...)                                                              \
    X(void *, PyGILState_GetThisThreadState, void)                                                           \
    X(int, PyGILState_Check, void)                                                                           \
    X(int, PyGILState_Ensure, void)                                                                          \
    X(void, PyGILState_Release, int)                                                                         \
    X(void *, PyInterpreterState_Head, void)                                                                 \
    X(void *, PyInterpreterState_ThreadHead, void *)                                                         \
    X(void *, PyThreadState_Next, void *)                                                                    \
    X(void *, PyEval_GetFrame, void)                                                                         \
    X(void *, PyObject_GetAttrString, void *, const char *)                                                  \
    X(void *, PyObject_CallMethod, void *, const char *, const char *, ...)                                  \
    X(const char *, PyUnicode_AsUTF8, void *)                                                                \
    X(long, PyLong_AsLong, void *)                                                                           \
    X(void *, PySys_GetObject, const char *)                                                                 \
    X(void *, PyImport_ImportModule, const char *)                                                           \
    X(void *, PyCFunction_NewEx, struct method_definition *, void *, void *)                                 \
    X(void, PyErr_Fetch, void **, void **, void **)                                                          \
    X(void, PyErr_Restore, void *, void *, void *)                                                           \
    X(void, PyErr_Clear, void)

// These are missing from some versions.
#define OPTIONAL_FUNCTIONS(X)                                                                                \
    X(int, PyGC_Disable, void)                                                                               \
    X(int, PyGC_Enable, void)                                                                                \
    X(void, _Py_DumpTraceback, int, void *)

// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-reserved-identifier): these are declarations
#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
static struct {
    PYTHON_FUNCTIONS(DECLARE)
    OPTIONAL_FUNCTIONS(DECLARE)
} python;
// NOLINTEND(bugprone-macro-parentheses, bugprone-reserved-identifier)

static void *none; // NULL unless there is an interpreter
static char uncaught[SCRIPT_LINE_BYTES];

// ---- Holding the GIL

struct held_gil {
    int state;
    bool collects;
    void *exception[3];
};

// Another thread that holds the GIL may be waiting for this one. So the GIL is taken only if this thread is
// the interpreter's only one, or already holds it.
static bool try_to_hold(struct held_gil *hold)
{
    void *thread = none && python.Py_IsInitialized() ? python.PyGILState_GetThisThreadState() : NULL;
    if (!thread)
        return false;
    bool is_alone = python.PyInterpreterState_ThreadHead(python.PyInterpreterState_Head()) == thread &&
                    !python.PyThreadState_Next(thread);
    if (!is_alone && !python.PyGILState_Check())
        return false;
    hold->state = python.PyGILState_Ensure();
    // A garbage collection could run destructors that call MPI.
    hold->collects = python.PyGC_Disable && python.PyGC_Disable();
    python.PyErr_Fetch(&hold->exception[0], &hold->exception[1], &hold->exception[2]);
    return true;
}

static void let_go(const struct held_gil *hold)
{
    python.PyErr_Restore(hold->exception[0], hold->exception[1], hold->exception[2]);
    if (hold->collects)
        python.PyGC_Enable();
    python.PyGILState_Release(hold->state);
}

// A borrowed reference to an attribute that its object keeps alive. NULL if it is missing or None.
static void *attribute(void *object, const char *name)
{
    void *value = object ? python.PyObject_GetAttrString(object, name) : NULL;
    python.Py_DecRef(value);
    return value == none ? NULL : value;
}

// ---- Lines

// Frames come innermost first. Returns true once the line is the script's own.
static bool consider(char line[SCRIPT_LINE_BYTES], const char *path, long number)
{
    bool is_own = !strstr(path, "/lib/python") && !strstr(path, "/lib64/python") && !strstr(path, "<frozen ");
    if (is_own || !*line)
        snprintf(line, SCRIPT_LINE_BYTES, "%.64s:%ld", basename(path), number);
    return is_own;
}

static bool consider_frame(char line[SCRIPT_LINE_BYTES], void *frame, void *holder, const char *number_name)
{
    void *file = attribute(attribute(frame, "f_code"), "co_filename");
    const char *path = file ? python.PyUnicode_AsUTF8(file) : NULL;
    void *number = path ? python.PyObject_GetAttrString(holder, number_name) : NULL;
    bool is_own = number && consider(line, path, python.PyLong_AsLong(number));
    python.Py_DecRef(number);
    python.PyErr_Clear();
    return is_own;
}

void python_line(char line[SCRIPT_LINE_BYTES])
{
    struct held_gil hold;
    *line = '\0';
    if (try_to_hold(&hold)) {
        void *frame = python.PyEval_GetFrame();
        while (frame && !consider_frame(line, frame, frame, "f_lineno"))
            frame = attribute(frame, "f_back");
        let_go(&hold);
    } else if (*uncaught) {
        memcpy(line, uncaught, sizeof uncaught);
    }
}

// The dump has a line for each frame:   File "solve.py", line 12 in main
void python_line_without_lock(char line[SCRIPT_LINE_BYTES])
{
    static const char before_path[] = "File \"", after_path[] = "\", line ";
    *line = '\0';
    bool can_dump = none && python._Py_DumpTraceback && python.Py_IsInitialized();
    void *thread = can_dump ? python.PyGILState_GetThisThreadState() : NULL;
    int file = thread ? memfd_create("traceback", MFD_CLOEXEC) : -1;
    if (file < 0)
        return;
    char dump[4096];
    python._Py_DumpTraceback(file, thread);
    dump[larger(pread(file, dump, sizeof dump - 1, 0), 0)] = '\0';
    close(file);
    for (char *path, *end = dump; (path = strstr(end, before_path)) && (end = strstr(path, after_path));) {
        *end = '\0';
        if (consider(line, path + strlen(before_path), strtol(end + strlen(after_path), &end, 10)))
            break;
    }
}

// ---- An uncaught exception

// mpi4py finalizes MPI after the interpreter is gone, so the exception must be noted before that.
static void *note_uncaught(UNUSED void *self, UNUSED void *unused)
{
    void *type = python.PySys_GetObject("last_type");
    void *name = type ? python.PyObject_GetAttrString(type, "__name__") : NULL;
    const char *text = name ? python.PyUnicode_AsUTF8(name) : NULL;
    char line[SCRIPT_LINE_BYTES] = "";
    for (void *step = text ? python.PySys_GetObject("last_traceback") : NULL; step && step != none;
         step = attribute(step, "tb_next"))
        consider_frame(line, attribute(step, "tb_frame"), step, "tb_lineno");
    if (text)
        snprintf(uncaught, sizeof uncaught, "an uncaught %.32s at %.46s", text, line);
    python.Py_DecRef(name);
    python.PyErr_Clear();
    return python.Py_BuildValue("");
}

static void describe_uncaught(FILE *out)
{
    if (*uncaught)
        fprintf(out, "is exiting because of %s, which is the likely cause\n", uncaught);
}

static void watch_for_uncaught(void)
{
    static struct method_definition method = {"dunlin", note_uncaught, METHOD_WITHOUT_ARGUMENTS, NULL};
    static struct backlog backlog = {.describe = describe_uncaught};
    void *module = python.PyImport_ImportModule("atexit");
    void *function = module ? python.PyCFunction_NewEx(&method, NULL, NULL) : NULL;
    if (function)
        python.Py_DecRef(python.PyObject_CallMethod(module, "register", "N", function));
    python.Py_DecRef(module);
    blocked_add_backlog(&backlog);
}

void python_start(void)
{
    void *found_none = dlsym(RTLD_DEFAULT, "_Py_NoneStruct");
    if (none || !found_none)
        return;
    bool is_complete = true;
#define FIND(result, name, ...) *(void **)&python.name = dlsym(RTLD_DEFAULT, #name);
#define REQUIRE(result, name, ...) is_complete &= python.name != NULL;
    PYTHON_FUNCTIONS(FIND)
    OPTIONAL_FUNCTIONS(FIND)
    PYTHON_FUNCTIONS(REQUIRE)
    none = is_complete ? found_none : NULL;
    struct held_gil hold;
    if (try_to_hold(&hold)) {
        watch_for_uncaught();
        let_go(&hold);
    }
}
