#include "transport/tcp/directory.h"

#include "base/map.h"
#include "base/memory.h"
#include "engine/engine.h"
#include "transport/adapters.h"
#include "transport/fabric.h"
#include "transport/tcp/tcp.h"

#include <inttypes.h>
#include <sodium.h>
#include <sys/epoll.h>

// Which key a client proves: the job's secret, the one that two jobs derive, or a port token's. A port's
// client fills the bits above KEY_KIND_BITS at random, and the server knows it by them when it connects
// again.
enum { KEY_OWN_JOB, KEY_MET_JOB, KEY_PORT, KEY_KIND_BITS = 3 };

enum { SECRET_BYTES = 16, PROCESS_DIGITS = 16, ADDRESS_OFFSET = PROCESS_DIGITS + 2 * SECRET_BYTES + 1 };

// A process of another job. Until its contact is met, only its port token may be known.
struct foreign_process {
    struct job_contact contact;
    uint32_t key_id;
    uint8_t key[KEY_BYTES];
};

static struct {
    struct connection_manager *manager;
    struct watch watch;
    struct map foreign_processes;                      // by process
    struct map job_keys;                               // by job
    uint8_t secret[SECRET_BYTES], port_key[KEY_BYTES]; // of the port token
    struct map port_clients;                           // their key ids, by process
    uint32_t last_key_id;                              // that key_for was asked about
} directory;

static bool is_port_key(uint32_t key_id)
{
    return (key_id & KEY_KIND_BITS) == KEY_PORT;
}

static const uint8_t *key_for(UNUSED void *owner, connection_id id, uint32_t key_id)
{
    process_id client = id & ~RAIL_BITS;
    directory.last_key_id = key_id;
    // Whoever has a port token may claim to be any process, so such a client replaces only its own
    // connection.
    bool returns = key_id == (uintptr_t)map_get(&directory.port_clients, client);
    if (!tcp_accepts(client, is_port_key(key_id) && !returns))
        return NULL;
    if (process_job(client) == job.id)
        return key_id == KEY_OWN_JOB && (uint32_t)client < (uint32_t)job.size ? job.secret : NULL;
    if (id != client)
        return NULL;
    return is_port_key(key_id) ? directory.port_key : map_get(&directory.job_keys, process_job(client));
}

static void connected(UNUSED void *owner, uint64_t other, int socket)
{
    // A process whose address is unknown has connected to this one, so key_for has just been asked about it.
    if (process_job(other) != job.id && !map_get(&directory.foreign_processes, other) &&
        is_port_key(directory.last_key_id))
        map_put(&directory.port_clients, other, (void *)(uintptr_t)directory.last_key_id);
    tcp_connected(other, socket);
}

static void connect_delayed(UNUSED void *owner, uint64_t other, const char *why)
{
    tcp_connect_delayed(other, why);
}

static void connect_failed(UNUSED void *owner, uint64_t other, status failure)
{
    tcp_connect_failed(other, failure);
}

// A failed accept is fatal: the rank at the other end is unknown, so no single operation can be failed.
static void on_ready(UNUSED struct watch *watch, UNUSED uint32_t events)
{
    status result = connection_manager_poll(directory.manager);
    if (result)
        die("%s", status_message(result));
}

static void key_of_secret(uint8_t key[KEY_BYTES], const uint8_t *of)
{
    crypto_generichash(key, KEY_BYTES, of, SECRET_BYTES, NULL, 0);
}

static status start(void)
{
    if (directory.manager)
        return OK;
    struct connection_manager_options options = {
        .identity = process_in_job(job.id, job.rank),
        .include = settings.tcp_if_include,
        .exclude = settings.tcp_if_exclude,
        .has_rails = true,
        .numa_node = adapters_own_node(),
        .first_port = (int)settings.tcp_port_min,
        .port_count = (int)settings.tcp_port_range,
        .clients = job.size - job.local_size,
        .key_for = key_for,
        .connected = connected,
        .connect_delayed = connect_delayed,
        .connect_failed = connect_failed,
    };
    TRY(connection_manager_open(&options, &directory.manager));
    randombytes_buf(directory.secret, sizeof directory.secret);
    key_of_secret(directory.port_key, directory.secret);
    directory.watch = (struct watch){connection_manager_descriptor(directory.manager), on_ready};
    engine_watch(&directory.watch, EPOLLIN);
    return OK;
}

status directory_open(struct tcp_address *address)
{
    TRY(start());
    *address = *connection_manager_address(directory.manager);
    return OK;
}

void directory_close(void)
{
    if (!directory.manager)
        return;
    engine_unwatch(&directory.watch);
    connection_manager_close(directory.manager);
    directory.manager = NULL;
}

bool directory_was_refused(void)
{
    return directory.manager && connection_manager_was_refused(directory.manager);
}

bool directory_is_busy(void)
{
    return directory.manager && connection_manager_is_busy(directory.manager);
}

void directory_cancel(connection_id id)
{
    if (directory.manager)
        connection_manager_cancel(directory.manager, id);
}

int directory_count_rails(process_id process)
{
    struct tcp_address address;
    bool is_known = directory.manager && process_job(process) == job.id &&
                    fabric_tcp_address(process_rank(process), &address);
    return is_known ? connection_manager_count_rails(directory.manager, process, &address) : 1;
}

bool directory_is_unmet_client(process_id process)
{
    return map_get(&directory.port_clients, process) && !map_get(&directory.foreign_processes, process);
}

status directory_connect(connection_id id, struct connect_limits limits)
{
    process_id process = id & ~RAIL_BITS;
    TRY(start());
    const struct foreign_process *other = map_get(&directory.foreign_processes, process);
    struct tcp_address address;
    if (other)
        connection_manager_connect(directory.manager, id, &other->contact.address, other->key_id, other->key,
                                   limits);
    else if (process_job(process) == job.id && fabric_tcp_address(process_rank(process), &address))
        connection_manager_connect(directory.manager, id, &address, KEY_OWN_JOB, job.secret, limits);
    else
        return fail(MPI_ERR_OTHER, "its address is not known");
    return OK;
}

// ---- Other jobs

// The same in every process of the job.
static void make_key_pair(uint8_t public_key[KEY_BYTES], uint8_t secret_key[KEY_BYTES])
{
    crypto_kx_seed_keypair(public_key, secret_key, job.secret);
}

status directory_own_contact(struct job_contact *contact)
{
    uint8_t secret_key[KEY_BYTES];
    memset(contact, 0, sizeof *contact); // its padding is sent too
    contact->process = process_in_job(job.id, job.rank);
    snprintf(contact->host, sizeof contact->host, "%s", boot_host_name(job.host));
    TRY(directory_open(&contact->address));
    make_key_pair(contact->public_key, secret_key);
    return OK;
}

static const uint8_t *key_shared_with(const struct job_contact *contact)
{
    uint32_t other_job = process_job(contact->process);
    uint8_t *key = map_get(&directory.job_keys, other_job);
    if (key)
        return key;
    uint8_t public_key[KEY_BYTES], secret_key[KEY_BYTES], shared[KEY_BYTES], unused[KEY_BYTES];
    make_key_pair(public_key, secret_key);
    if (job.id < other_job
            ? crypto_kx_client_session_keys(shared, unused, public_key, secret_key, contact->public_key)
            : crypto_kx_server_session_keys(unused, shared, public_key, secret_key, contact->public_key))
        return NULL;
    key = duplicate(shared, sizeof shared);
    map_put(&directory.job_keys, other_job, key);
    return key;
}

static struct foreign_process *foreign_process_of(process_id process)
{
    struct foreign_process *other = map_get(&directory.foreign_processes, process);
    if (!other) {
        other = allocate_zeroed(1, sizeof *other);
        map_put(&directory.foreign_processes, process, other);
    }
    return other;
}

status directory_meet(const struct job_contact *contact)
{
    if (process_job(contact->process) == job.id)
        return OK;
    TRY(start());
    const uint8_t *key = key_shared_with(contact);
    if (!key || contact->address.count > ADDRESSES_MAX)
        return fail(MPI_ERR_OTHER, "the contact of a process of job %08x is damaged",
                    process_job(contact->process));
    struct foreign_process *other = foreign_process_of(contact->process);
    other->contact = *contact;
    other->contact.host[HOST_NAME_BYTES - 1] = '\0';
    // A port's client keeps to the port's key, since the server may not have met it yet.
    if (!is_port_key(other->key_id)) {
        other->key_id = KEY_MET_JOB;
        memcpy(other->key, key, KEY_BYTES);
    }
    return OK;
}

// A port token is the process and a secret in hexadecimal, a comma, and the address.
status directory_own_port_token(char token[PORT_TOKEN_BYTES])
{
    char secret_text[2 * SECRET_BYTES + 1];
    TRY(start());
    snprintf(token, PORT_TOKEN_BYTES, "%016" PRIx64 "%s,", process_in_job(job.id, job.rank),
             sodium_bin2hex(secret_text, sizeof secret_text, directory.secret, sizeof directory.secret));
    tcp_address_format(connection_manager_address(directory.manager), token + ADDRESS_OFFSET,
                       PORT_TOKEN_BYTES - ADDRESS_OFFSET);
    return OK;
}

status directory_use_port_token(const char *token, process_id *server)
{
    struct tcp_address address;
    uint8_t given[sizeof *server + SECRET_BYTES];
    if (strcspn(token, ",") != ADDRESS_OFFSET - 1 || !token[ADDRESS_OFFSET - 1] ||
        sodium_hex2bin(given, sizeof given, token, ADDRESS_OFFSET - 1, NULL, NULL, NULL) != 0 ||
        !tcp_address_parse(&address, token + ADDRESS_OFFSET))
        return fail(MPI_ERR_PORT, "the port name is not one that MPI_Open_port made");
    *server = 0;
    for (size_t i = 0; i < sizeof *server; i++)
        *server = *server << 8 | given[i];
    if (process_job(*server) == job.id)
        return (uint32_t)*server < (uint32_t)job.size ? OK : fail(MPI_ERR_PORT, "the port name is damaged");
    TRY(start());
    struct foreign_process *other = foreign_process_of(*server);
    if (!other->contact.process) {
        other->contact.address = address;
        if (!is_port_key(other->key_id))
            other->key_id = (randombytes_random() & ~(uint32_t)KEY_KIND_BITS) | KEY_PORT;
        key_of_secret(other->key, given + sizeof *server);
    }
    return OK;
}
