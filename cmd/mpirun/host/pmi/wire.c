// A PMI-1 message is a line of KEY=VALUE words. A PMI-2 message is its length in six characters, and then
// KEY=VALUE; pairs in which ";;" stands for a semicolon. Both start with PMI-1's "init".
#include "mpirun/host/pmi/wire.h"

#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/host/pmi/client.h"
#include "mpirun/host/pmi/fence.h"
#include "mpirun/host/pmi/finalizing.h"
#include "mpirun/host/pmi/layout.h"
#include "mpirun/words.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <jansson.h>
#include <string.h>

enum { NAME_BYTES_MAX = 256, KEY_BYTES_MAX = 64, VALUE_BYTES_MAX = 1024 }; // as with Hydra and Slurm
enum { LENGTH_DIGITS = 6, LINE_BYTES_MAX = 1 << 16 };
static const double SECONDS_BETWEEN_LOOKS = 1;

static json_t *store;           // all that any rank put before the last barrier, and this host's since
static struct strings new_puts; // keys and values in turn
static json_t *host_attributes;
static struct list at_barrier = EMPTY_LIST(at_barrier), awaiting_attribute = EMPTY_LIST(awaiting_attribute);
static int arrived, passed_round, watched_round, waived_round;

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static void set_text(json_t *object, const char *key, const char *value)
{
    json_object_set_new_nocheck(object, key, json_string_nocheck(value));
}

static const char *field(const struct pmi_client *client, const char *key)
{
    const char *value = text_at(client->request, key);
    return value ? value : "";
}

static int number_field(const struct pmi_client *client, const char *key)
{
    int number;
    return text_to_int(field(client, key), INT32_MIN, INT32_MAX, &number) ? number : -1;
}

PRINTF_LIKE(2) static void reply(const struct pmi_client *client, const char *format, ...)
{
    SCOPED char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    struct evbuffer *output = bufferevent_get_output(client->stream);
    if (!client->speaks_pmi2) {
        evbuffer_add_printf(output, "%s\n", text);
        return;
    }
    const char *thread = field(client, "thrid");
    SCOPED char *message = format_string("cmd=%s-response;%s%s%s%s", field(client, "cmd"),
                                         *thread ? "thrid=" : "", thread, *thread ? ";" : "", text);
    evbuffer_add_printf(output, "%*zu%s", LENGTH_DIGITS, strlen(message), message);
}

// ---- Joining and leaving

static void introduce(struct pmi_client *client)
{
    reply(client, "cmd=initack\ncmd=set size=%d\ncmd=set rank=%d\ncmd=set debug=0",
          host.launch.facts.rank_count, client->rank->number);
}

static void choose_version(struct pmi_client *client)
{
    bool second = number_field(client, "pmi_version") == 2;
    reply(client, "cmd=response_to_init pmi_version=%d pmi_subversion=%d rc=0", second ? 2 : 1,
          second ? 0 : 1);
    client->speaks_pmi2 = second;
}

static int app_of(const struct pmi_client *client)
{
    return host.launch.ranks[client->rank->number].app;
}

static void introduce_fully(struct pmi_client *client)
{
    reply(client,
          "pmi-version=2;pmi-subversion=0;rank=%d;size=%d;appnum=%d;debugged=FALSE;pmiverbose=FALSE;rc=0;",
          client->rank->number, host.launch.facts.rank_count, app_of(client));
}

static void tell_limits(struct pmi_client *client)
{
    reply(client, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d rc=0", NAME_BYTES_MAX, KEY_BYTES_MAX,
          VALUE_BYTES_MAX);
}

static void tell_app(struct pmi_client *client)
{
    reply(client, "cmd=appnum appnum=%d rc=0", app_of(client));
}

static void tell_universe_size(struct pmi_client *client)
{
    reply(client, "cmd=universe_size size=%d rc=0", host.launch.facts.universe_size);
}

static void tell_job_name(struct pmi_client *client)
{
    reply(client, client->speaks_pmi2 ? "jobid=%s;rc=0;" : "cmd=my_kvsname kvsname=%s rc=0", pmi_job_name());
}

static void finalize(struct pmi_client *client)
{
    pmi_rank_finalize(client->rank);
    reply(client, client->speaks_pmi2 ? "rc=0;" : "cmd=finalize_ack rc=0");
}

// PMI-2 carries no code.
static void abort_job(struct pmi_client *client)
{
    pmi_rank_abort(client->rank, *field(client, "exitcode") ? number_field(client, "exitcode") : 1);
}

// ---- The key-value space. Values are kept as they came, with PMI-2's semicolons still doubled.

static void put(struct pmi_client *client)
{
    set_text(store, field(client, "key"), field(client, "value"));
    words_add(&new_puts, "%s", field(client, "key"));
    words_add(&new_puts, "%s", field(client, "value"));
    reply(client, client->speaks_pmi2 ? "rc=0;" : "cmd=put_result rc=0 msg=success");
}

static void tell_value(const struct pmi_client *client, const char *value)
{
    if (value)
        reply(client,
              client->speaks_pmi2 ? "found=TRUE;value=%s;rc=0;" : "cmd=get_result rc=0 msg=success value=%s",
              value);
    else
        reply(client,
              client->speaks_pmi2 ? "found=FALSE;rc=0;" : "cmd=get_result rc=-1 msg=not_found value=unknown");
}

static void get(struct pmi_client *client)
{
    tell_value(client, text_at(store, field(client, "key")));
}

static struct pmi_client *stop_waiting(struct list *link)
{
    list_remove(link);
    list_init(link);
    return container_of(link, struct pmi_client, waiting);
}

// The wait at a program's first barrier is in MPI_Init, and mpirun reports that one itself.
static void warn_of_long_wait(UNUSED struct trigger *trigger)
{
    const struct pmi_client *client = container_of(at_barrier.next, struct pmi_client, waiting);
    if (!list_is_empty(&at_barrier) && client->program == passed_round)
        host_report(
            PACKET_WARNING, WARNING_PMI_BARRIER,
            "rank %d on %s has waited %d s for other ranks in its own MPI's PMI barrier, which is part "
            "of MPI_Init or MPI_Finalize",
            client->rank->number, host.name, (int)settings.join_timeout);
}

static void release(int round)
{
    passed_round = round;
    list_each_safely(link, &at_barrier) {
        if (container_of(link, struct pmi_client, waiting)->program != round)
            continue;
        const struct pmi_client *client = stop_waiting(link);
        reply(client, client->speaks_pmi2 ? "rc=0;" : "cmd=barrier_out rc=0");
    }
}

static void waive_barrier(void *round, UNUSED const char *data, UNUSED size_t bytes)
{
    waived_round = (int)(intptr_t)round;
    release(waived_round);
    arrived = list_is_empty(&at_barrier) ? 0 : arrived;
}

// See finalizing.h.
static void look_for_finalize(struct trigger *trigger)
{
    if (finalizing_is_reached(watched_round))
        fence_enter(fence_tag(FENCE_FINALIZING, watched_round), node_layout()->node_count, NULL, 0,
                    waive_barrier, (void *)(intptr_t)watched_round);
    else
        trigger_after(trigger, SECONDS_BETWEEN_LOOKS);
}

// The result of the fence has the new puts of each node in turn.
static void code_all_puts(struct codec *codec, void *by_node)
{
    for (int node = 0; node < node_layout()->node_count; node++)
        code_strings(codec, (struct strings *)by_node + node);
}

static void leave_barrier(void *round, const char *data, size_t bytes)
{
    int nodes = node_layout()->node_count;
    SCOPED struct strings *by_node = allocate_zeroed((size_t)nodes, sizeof *by_node);
    SCOPED void *storage = NULL;
    if (!codec_unpack(code_all_puts, by_node, &storage, data, bytes))
        die("got a malformed PMI fence");
    for (const struct strings *words = by_node; words < by_node + nodes; words++)
        for (int i = 0; i + 1 < words->count; i += 2)
            set_text(store, words->items[i], words->items[i + 1]);
    release((int)(intptr_t)round);
}

static void enter_barrier(struct pmi_client *client)
{
    static struct trigger patience = {.run = warn_of_long_wait}, next_look = {.run = look_for_finalize};
    list_append(&at_barrier, &client->waiting);
    if (client->program == waived_round) {
        release(waived_round);
        return;
    }
    if (client->rank->programs > watched_round && finalizing_may_deadlock(client->rank)) {
        watched_round = client->rank->programs;
        trigger_after(&next_look, SECONDS_BETWEEN_LOOKS);
    }
    trigger_after(&patience, (double)settings.join_timeout);
    if (++arrived < host.rank_count)
        return;
    arrived = 0;
    uint32_t bytes;
    SCOPED char *data = codec_pack(code_strings, &new_puts, &bytes);
    strings_free(&new_puts);
    fence_enter(fence_tag(FENCE_BARRIER, client->program), node_layout()->node_count, data, bytes,
                leave_barrier, (void *)(intptr_t)client->program);
}

static void get_host_attribute(struct pmi_client *client)
{
    const char *value = text_at(host_attributes, field(client, "key"));
    if (!value && strcmp(field(client, "wait"), "TRUE") == 0)
        list_append(&awaiting_attribute, &client->waiting);
    else
        tell_value(client, value);
}

static void put_host_attribute(struct pmi_client *client)
{
    const char *key = field(client, "key");
    set_text(host_attributes, key, field(client, "value"));
    reply(client, "rc=0;");
    list_each_safely(link, &awaiting_attribute)
        if (strcmp(field(container_of(link, struct pmi_client, waiting), "key"), key) == 0)
            get_host_attribute(stop_waiting(link));
}

// MPICH compares host names instead if it finds no mapping.
static void create_store(void)
{
    store = json_object();
    host_attributes = json_object();
    SCOPED char *mapping = node_layout_as_vector(),
                *universe = format_string("%d", host.launch.facts.universe_size);
    if (strlen(mapping) < VALUE_BYTES_MAX)
        set_text(store, "PMI_process_mapping", mapping);
    set_text(store, "universeSize", universe);
}

// ---- Requests

static const struct {
    const char *names; // PMI-1's and PMI-2's
    void (*serve)(struct pmi_client *client);
} COMMANDS[] = {{"get kvs-get info-getjobattr", get},
                {"put kvs-put", put},
                {"barrier_in kvs-fence", enter_barrier},
                {"initack", introduce},
                {"init", choose_version},
                {"fullinit", introduce_fully},
                {"get_maxes", tell_limits},
                {"get_appnum", tell_app},
                {"get_universe_size", tell_universe_size},
                {"get_my_kvsname job-getid", tell_job_name},
                {"info-getnodeattr", get_host_attribute},
                {"info-putnodeattr", put_host_attribute},
                {"finalize", finalize},
                {"abort", abort_job}};

// NULL until a whole message has arrived.
static char *take_message(const struct pmi_client *client)
{
    struct evbuffer *input = bufferevent_get_input(client->stream);
    if (!client->speaks_pmi2)
        return evbuffer_readln(input, NULL, EVBUFFER_EOL_LF);
    char digits[LENGTH_DIGITS + 1] = "";
    evbuffer_copyout(input, digits, LENGTH_DIGITS);
    size_t bytes = (size_t)larger(strtol(digits, NULL, 10), 0);
    if (evbuffer_get_length(input) < LENGTH_DIGITS + bytes)
        return NULL;
    char *message = allocate_zeroed(bytes + 1, 1);
    evbuffer_drain(input, LENGTH_DIGITS);
    evbuffer_remove(input, message, bytes);
    return message;
}

static json_t *parse(char *message, char separator)
{
    json_t *fields = json_object();
    for (char *next = message; *next;) {
        char *pair = next, *end = strchrnul(pair, separator);
        while (separator == ';' && end[0] && end[1] == ';')
            end = strchrnul(end + 2, separator);
        next = *end ? end + 1 : end;
        *end = '\0';
        const char *key = strsep(&pair, "=");
        if (pair)
            set_text(fields, key, pair);
    }
    return fields;
}

// PMI-1 gives PMI_ID. PMI-2 gives that or PMI_RANK, and both are the rank.
static int claimed_rank(const struct pmi_client *client)
{
    return (int)larger(number_field(client, "pmiid"),
                       larger(number_field(client, "srcid"), number_field(client, "pmirank")));
}

// False if the client is served no further.
static bool serve_request(struct pmi_client *client)
{
    const char *command = field(client, *field(client, "mcmd") ? "mcmd" : "cmd");
    if (!client->rank && strcmp(command, "init") != 0 &&
        !pmi_client_join(client, claimed_rank(client), "PMI"))
        return false;
    for (size_t i = 0; i < LENGTH(COMMANDS); i++) {
        if (text_is_among(command, COMMANDS[i].names)) {
            COMMANDS[i].serve(client);
            return true;
        }
    }
    pmi_rank_refuse(client->rank, command);
    bufferevent_disable(client->stream, EV_READ);
    return false;
}

void wire_serve(struct bufferevent *stream, void *subject)
{
    struct pmi_client *client = subject;
    if (!store)
        create_store();
    for (char *message; list_is_empty(&client->waiting) && (message = take_message(client));) {
        json_decref(client->request);
        client->request = parse(message, client->speaks_pmi2 ? ';' : ' ');
        free(message);
        if (!serve_request(client))
            return;
    }
    if (evbuffer_get_length(bufferevent_get_input(stream)) > LINE_BYTES_MAX)
        pmi_client_close(client);
}
