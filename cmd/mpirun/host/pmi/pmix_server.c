#include "mpirun/host/pmi/pmix_server.h"

#include "base/status.h"
#include "base/supervisor.h"

#include <string.h>
#include <unistd.h>

#if PMIX_NUMERIC_VERSION >= 0x00030200
#include "base/library.h"
#include "base/map.h"
#include "base/memory.h"
#include "mpirun/host/pmi/client.h"
#include "mpirun/host/pmi/layout.h"
#include "mpirun/host/shared.h"
#include "mpirun/text.h"
#include "mpirun/words.h"

#include <ftw.h>
#include <pmix.h>
#include <pmix_server.h>
#include <pthread.h>
#include <sodium/crypto_generichash.h>
#include <sys/prctl.h>

#define SETUP_FUNCTIONS(F)                                                                                   \
    F(PMIx_server_register_nspace) F(PMIx_server_register_client) F(PMIx_server_setup_fork)
#define TEXT_FUNCTIONS(F) F(PMIx_generate_regex) F(PMIx_generate_ppn) F(PMIx_Error_string)
#define SERVER_FUNCTIONS(F) F(PMIx_server_init) F(PMIx_server_finalize) SETUP_FUNCTIONS(F) TEXT_FUNCTIONS(F)
LIBRARY_FUNCTIONS(pmix, SERVER_FUNCTIONS);

// The library's macros for its structures call functions that differ between versions, so none is used here.
#define INFO(name, kind, member, content)                                                                    \
    ((pmix_info_t){name, .value = {.type = (kind), .data.member = (content)}})
#define TEXT_INFO(name, text) INFO(name, PMIX_STRING, string, (char *)(text))
#define COUNT_INFO(name, count) INFO(name, PMIX_UINT32, uint32, (uint32_t)(count))

static char *folder; // for the library's and the ranks' temporary files

static void tell(enum pmix_note_kind kind, int value, const void *data, size_t bytes)
{
    note_send(supervisor.socket, &(struct note){.kind = kind, .value = value, .data = data, .bytes = bytes});
}

static int remove_entry(const char *path, UNUSED const struct stat *facts, UNUSED int kind,
                        UNUSED struct FTW *place)
{
    remove(path);
    return 0;
}

static void remove_folder(void)
{
    enum { OPEN_FOLDERS = 16 };
    nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static void check(const char *call, pmix_status_t code)
{
    if (code == PMIX_SUCCESS || code == PMIX_OPERATION_SUCCEEDED)
        return;
    remove_folder();
    die("%s failed: %s", call, pmix.PMIx_Error_string(code));
}

// ---- Requests, which the library makes on its own thread

struct pending_fence {
    pmix_modex_cbfunc_t done;
    void *subject;
};

static pthread_mutex_t fences_lock = PTHREAD_MUTEX_INITIALIZER;
static struct map fences; // by serial number

static pmix_status_t on_finalize(const pmix_proc_t *process, UNUSED void *object,
                                 UNUSED pmix_op_cbfunc_t done, UNUSED void *subject)
{
    tell(PMIX_NOTE_FINALIZED, (int)process->rank, NULL, 0);
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t on_abort(const pmix_proc_t *process, UNUSED void *object, int code,
                              UNUSED const char *message, UNUSED pmix_proc_t *targets,
                              UNUSED size_t target_count, pmix_op_cbfunc_t done, void *subject)
{
    tell(PMIX_NOTE_ABORT, (int)process->rank, &code, sizeof code);
    done(PMIX_SUCCESS, subject);
    return PMIX_SUCCESS;
}

// The tag is a hash of the members, so all their hosts compute the same one. It is odd, unlike PMI's.
static struct pmix_fence describe_fence(const pmix_proc_t *members, size_t count)
{
    const struct node_layout *layout = node_layout();
    size_t size = (size_t)host.launch.facts.rank_count;
    SCOPED bool *is_member = allocate_zeroed(size, sizeof(bool));
    SCOPED bool *has_member = allocate_zeroed((size_t)layout->node_count, sizeof(bool));
    for (size_t i = 0; i < count; i++) {
        if (members[i].rank < size)
            is_member[members[i].rank] = true;
        else
            memset(is_member, true, size);
    }
    struct pmix_fence fence = {0};
    for (size_t rank = 0; rank < size; rank++) {
        fence.host_count += is_member[rank] && !has_member[layout->node_of[rank]];
        has_member[layout->node_of[rank]] |= is_member[rank];
    }
    int32_t hash[crypto_generichash_BYTES_MIN / sizeof(int32_t)];
    crypto_generichash((uint8_t *)hash, sizeof hash, (const uint8_t *)is_member, size, NULL, 0);
    fence.tag = hash[0] | 1;
    return fence;
}

static pmix_status_t on_fence(const pmix_proc_t *members, size_t count, UNUSED const pmix_info_t *directives,
                              UNUSED size_t directive_count, char *data, size_t bytes,
                              pmix_modex_cbfunc_t done, void *subject)
{
    static int32_t serial;
    pthread_mutex_lock(&fences_lock);
    map_put(&fences, (uint64_t)++serial,
            duplicate(&(struct pending_fence){done, subject}, sizeof(struct pending_fence)));
    pthread_mutex_unlock(&fences_lock);
    struct pmix_fence fence = describe_fence(members, count);
    int file = shared_file_of(data, bytes);
    note_send(supervisor.socket, &(struct note){.kind = PMIX_NOTE_FENCE,
                                                .value = serial,
                                                .data = &fence,
                                                .bytes = sizeof fence,
                                                .file_count = 1,
                                                .files = {file}});
    close(file);
    return PMIX_SUCCESS;
}

static void leave_fence(const struct note *note)
{
    pthread_mutex_lock(&fences_lock);
    SCOPED struct pending_fence *fence = map_get(&fences, (uint64_t)note->value);
    map_remove(&fences, (uint64_t)note->value);
    pthread_mutex_unlock(&fences_lock);
    size_t bytes;
    char *data = shared_file_read(note->files[0], &bytes);
    fence->done(PMIX_SUCCESS, bytes ? data : NULL, bytes, fence->subject, free, data);
}

// The library removes the files that ranks register for cleanup only if the server has this callback.
static pmix_status_t on_job_control(UNUSED const pmix_proc_t *process, UNUSED const pmix_proc_t *targets,
                                    UNUSED size_t target_count, UNUSED const pmix_info_t *directives,
                                    UNUSED size_t directive_count, UNUSED pmix_info_cbfunc_t done,
                                    UNUSED void *subject)
{
    return PMIX_ERR_NOT_SUPPORTED;
}

static pmix_status_t refuse(const pmix_proc_t *process, const char *request)
{
    tell(PMIX_NOTE_UNSERVED, (int)process->rank, request, strlen(request));
    return PMIX_ERR_NOT_SUPPORTED;
}

static pmix_status_t on_spawn(const pmix_proc_t *process, UNUSED const pmix_info_t *directives,
                              UNUSED size_t directive_count, UNUSED const pmix_app_t *apps,
                              UNUSED size_t app_count, UNUSED pmix_spawn_cbfunc_t done, UNUSED void *subject)
{
    return refuse(process, "spawn");
}

static pmix_status_t on_publish(const pmix_proc_t *process, UNUSED const pmix_info_t *items,
                                UNUSED size_t count, UNUSED pmix_op_cbfunc_t done, UNUSED void *subject)
{
    return refuse(process, "publish");
}

#if PMIX_VERSION_MAJOR >= 4
// What a host must do for a group differs from one release of the library to the next.
static pmix_status_t on_group(UNUSED pmix_group_operation_t operation, UNUSED char *name,
                              UNUSED const pmix_proc_t *members, UNUSED size_t count,
                              UNUSED const pmix_info_t *directives, UNUSED size_t directive_count,
                              UNUSED pmix_info_cbfunc_t done, UNUSED void *subject)
{
    return refuse(&(pmix_proc_t){.rank = (pmix_rank_t)host.ranks[0].number},
                  "a group, as for an MPI session");
}
#endif

// ---- Describing the job. The process ends with the job, so none of this is freed.

static pmix_data_array_t *array_of(const pmix_info_t *items, size_t count)
{
    pmix_data_array_t array = {
        .type = PMIX_INFO, .size = count, .array = duplicate(items, count * sizeof *items)};
    return duplicate(&array, sizeof array);
}

static pmix_info_t describe_rank(int rank)
{
    const struct node_layout *layout = node_layout();
    uint16_t local_rank = (uint16_t)layout->local_rank_of[rank];
    pmix_info_t items[] = {INFO(PMIX_RANK, PMIX_PROC_RANK, rank, (pmix_rank_t)rank),
                           COUNT_INFO(PMIX_APPNUM, host.launch.ranks[rank].app),
                           INFO(PMIX_LOCAL_RANK, PMIX_UINT16, uint16, local_rank),
                           INFO(PMIX_NODE_RANK, PMIX_UINT16, uint16, local_rank),
                           COUNT_INFO(PMIX_NODEID, layout->node_of[rank]),
                           TEXT_INFO(PMIX_HOSTNAME, host.setup.names[host.launch.ranks[rank].host])};
    return INFO(PMIX_PROC_DATA, PMIX_DATA_ARRAY, darray, array_of(items, LENGTH(items)));
}

// Gives the nodes' names as "a,b" and their ranks as "0,1;2,3", each in the library's own encoding.
static void make_maps(char **node_map, char **rank_map, char **local_ranks)
{
    const struct node_layout *layout = node_layout();
    SCOPED struct strings *ranks = allocate_zeroed((size_t)layout->node_count, sizeof *ranks);
    for (int rank = 0; rank < host.launch.facts.rank_count; rank++)
        words_add(&ranks[layout->node_of[rank]], "%d", rank);
    SCOPED_STRINGS names = {0}, lists = {0};
    for (int node = 0; node < layout->node_count; node++) {
        words_add(&names, "%s", host.setup.names[layout->host_of_node[node]]);
        strings_add(&lists, words_join(&ranks[node], ','));
        strings_free(&ranks[node]);
    }
    SCOPED char *all_names = words_join(&names, ','), *all_lists = words_join(&lists, ';');
    check("PMIx_generate_regex", pmix.PMIx_generate_regex(all_names, node_map));
    check("PMIx_generate_ppn", pmix.PMIx_generate_ppn(all_lists, rank_map));
    *local_ranks = duplicate_string(lists.items[layout->node_of[host.ranks[0].number]]);
}

static void register_job(const pmix_proc_t *job_name)
{
    const struct launch_facts *facts = &host.launch.facts;
    char *node_map, *rank_map, *local_ranks;
    make_maps(&node_map, &rank_map, &local_ranks);
    pmix_info_t common[] = {TEXT_INFO(PMIX_JOBID, job_name->nspace),
                            COUNT_INFO(PMIX_JOB_SIZE, facts->rank_count),
                            COUNT_INFO(PMIX_UNIV_SIZE, facts->universe_size),
                            COUNT_INFO(PMIX_MAX_PROCS, facts->universe_size),
                            COUNT_INFO(PMIX_JOB_NUM_APPS, facts->app_count),
                            COUNT_INFO(PMIX_NUM_NODES, node_layout()->node_count),
                            INFO(PMIX_NODE_MAP, PMIX_REGEX, string, node_map),
                            INFO(PMIX_PROC_MAP, PMIX_REGEX, string, rank_map),
                            TEXT_INFO(PMIX_LOCAL_PEERS, local_ranks),
                            COUNT_INFO(PMIX_LOCAL_SIZE, host.rank_count),
                            TEXT_INFO(PMIX_TMPDIR, folder),
                            TEXT_INFO(PMIX_NSDIR, format_string("%s/job", folder))};
    size_t count = LENGTH(common) + (size_t)facts->rank_count;
    pmix_info_t *items = memcpy(allocate_zeroed(count, sizeof *items), common, sizeof common);
    for (int rank = 0; rank < facts->rank_count; rank++)
        items[LENGTH(common) + (size_t)rank] = describe_rank(rank);
    check("PMIx_server_register_nspace",
          pmix.PMIx_server_register_nspace(job_name->nspace, host.rank_count, items, count, NULL, NULL));
}

// ---- Starting and ending

// Returns the server's port.
static int start(void)
{
    static pmix_server_module_t requests = {.client_finalized = on_finalize,
                                            .abort = on_abort,
                                            .fence_nb = on_fence,
                                            .publish = on_publish,
                                            .spawn = on_spawn,
                                            .job_control = on_job_control};
#if PMIX_VERSION_MAJOR >= 4
    requests.group = on_group;
#endif
    pmix_info_t options[] = {TEXT_INFO(PMIX_SERVER_NSPACE, PMIX_DAEMONS),
                             INFO(PMIX_SERVER_RANK, PMIX_PROC_RANK, rank, (pmix_rank_t)host.number),
                             TEXT_INFO(PMIX_HOSTNAME, host.name), TEXT_INFO(PMIX_SERVER_TMPDIR, folder),
                             TEXT_INFO(PMIX_SYSTEM_TMPDIR, folder)};
    check("PMIx_server_init", pmix.PMIx_server_init(&requests, options, LENGTH(options)));

    pmix_proc_t process = {0};
    snprintf(process.nspace, sizeof process.nspace, "%s", pmi_job_name());
    register_job(&process);
    for (int i = 0; i < host.rank_count; i++) {
        process.rank = (pmix_rank_t)host.ranks[i].number;
        check("PMIx_server_register_client",
              pmix.PMIx_server_register_client(&process, geteuid(), getegid(), NULL, NULL, NULL));
    }
    char **variables = NULL;
    check("PMIx_server_setup_fork", pmix.PMIx_server_setup_fork(&process, &variables));
    for (; *variables; variables++)
        if (text_after(*variables, "PMIX_SERVER_URI") && strstr(*variables, "tcp4://127.0.0.1:"))
            return (int)strtol(strrchr(*variables, ':') + 1, NULL, 10);
    remove_folder();
    die("the PMIx library does not listen on 127.0.0.1");
}

// PMIX_ variables from an outer launcher, or meant for the ranks, would configure the server's library.
static void replace_pmix_variables(void)
{
    SCOPED_STRINGS entries = {0};
    words_add_all(&entries, environ);
    for (int i = 0; i < entries.count; i++)
        if (text_after(entries.items[i], "PMIX_") && !text_after(entries.items[i], "PMIX_INSTALL_PREFIX="))
            unsetenv(strtok(entries.items[i], "="));
    setenv("PMIX_MCA_gds", "hash", true);
    setenv("PMIX_MCA_psec", "native", true);
    // A debugger holds the ranks at their first fence by stopping mpirun.
    setenv("PMIX_MCA_pmix_server_fence_localonly_opt", "0", true);
}

static void serve(void)
{
    prctl(PR_SET_NAME, "dunlin-pmix");
    close_files_above(STDERR_FILENO, supervisor.socket);
    replace_pmix_variables();
    die_on_error(LIBRARY_LOAD(pmix, "libpmix.so.2"));
    const char *parent = getenv("TMPDIR");
    folder = format_string("%s/dunlin-pmix-XXXXXX", parent && access(parent, W_OK) == 0 ? parent : "/tmp");
    if (!mkdtemp(folder))
        die("cannot create %s: %m", folder);
    tell(PMIX_NOTE_READY, start(), NULL, 0);

    for (struct note note; note_await(supervisor.socket, &note);)
        leave_fence(&note);
    remove_folder();
    pmix.PMIx_server_finalize();
}

#else

static void serve(void)
{
    die("Dunlin was built without the headers of PMIx 3.2 or later");
}
#endif

void pmix_server_run(int socket)
{
    supervisor.socket = socket;
    serve();
    _exit(0);
}
