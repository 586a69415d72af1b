// Two connection managers on the loopback interface, and clients that they must not let in.
#include "net/connection_manager.h"
#include "net/socket.h"

#include <assert.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

static const uint8_t key[KEY_BYTES] = "the key of the job", other_key[KEY_BYTES] = "some other key";
static unsigned seed = 1;

static struct peer {
    struct connection_manager *manager;
    int socket;
    status failure;
} low, high;

static const uint8_t *key_for(void *owner, UNUSED uint64_t client, UNUSED uint32_t key_id)
{
    return ((struct peer *)owner)->socket < 0 ? key : NULL;
}

static void connected(void *owner, uint64_t other, int socket)
{
    struct peer *peer = owner;
    assert(peer->socket < 0 && other == (peer == &low ? 2 : 1));
    peer->socket = socket;
}

static void connect_failed(void *owner, UNUSED uint64_t other, status failure)
{
    ((struct peer *)owner)->failure = failure;
}

static status open_peer(struct peer *peer, int port)
{
    static char *loopback[] = {"127.0.0.0/8"};
    struct connection_manager_options options = {.identity = peer == &low ? 1 : 2,
                                                 .include = {loopback, 1, false},
                                                 .first_port = port,
                                                 .port_count = 1,
                                                 .clients = 5000,
                                                 .owner = peer,
                                                 .key_for = key_for,
                                                 .connected = connected,
                                                 .connect_failed = connect_failed};
    *peer = (struct peer){.socket = -1};
    return connection_manager_open(&options, &peer->manager);
}

static void step(const struct peer *peer)
{
    status result = connection_manager_poll(peer->manager);
    if (result)
        die("%s", status_message(result));
}

static void request(struct peer *from, const struct peer *to, uint64_t identity, const uint8_t *with)
{
    from->failure = OK;
    connection_manager_connect(from->manager, identity, connection_manager_address(to->manager), 0, with,
                               (struct connect_limits){60, 0});
}

static void step_either(void)
{
    struct pollfd both[] = {{connection_manager_descriptor(low.manager), POLLIN, 0},
                            {connection_manager_descriptor(high.manager), POLLIN, 0}};
    poll(both, 2, 1);
    step(rand_r(&seed) % 2 ? &low : &high);
}

static void await_readable(int socket)
{
    while (poll(&(struct pollfd){socket, POLLIN, 0}, 1, 0) == 0)
        step_either();
}

static void expect_one_connection(void)
{
    while (low.socket < 0 || high.socket < 0 || connection_manager_is_busy(low.manager) ||
           connection_manager_is_busy(high.manager)) {
        assert(!low.failure && !high.failure);
        step_either();
    }
    char byte = 0;
    assert(write(low.socket, "x", 1) == 1);
    await_readable(high.socket);
    assert(read(high.socket, &byte, 1) == 1 && byte == 'x');
    close(low.socket);
    close(high.socket);
    low.socket = high.socket = -1;
}

static void expect_failure(const char *words)
{
    while (!low.failure)
        step_either();
    assert(strstr(status_message(low.failure), words) && low.socket < 0 && high.socket < 0);
}

static int connect_to_high(void)
{
    const struct tcp_address *address = connection_manager_address(high.manager);
    int socket = socket_connect(address->addresses, address->port);
    assert(socket >= 0 && poll(&(struct pollfd){socket, POLLOUT, 0}, 1, -1) == 1);
    return socket;
}

// Returns how many bytes of an answer came.
static ssize_t exchange(int socket, const void *question, size_t question_bytes, void *answer, size_t bytes)
{
    assert(send(socket, question, question_bytes, MSG_NOSIGNAL) == (ssize_t)question_bytes);
    await_readable(socket);
    return larger(0, recv(socket, answer, bytes, 0));
}

static void crossing_requests_give_one_connection(void)
{
    for (int round = 0; round < 200; round++) {
        bool low_first = round % 2;
        low_first ? request(&low, &high, 2, key) : request(&high, &low, 1, key);
        for (int head_start = rand_r(&seed) % 6; head_start > 0; head_start--)
            step_either();
        if ((low_first ? high : low).socket < 0)
            low_first ? request(&high, &low, 1, key) : request(&low, &high, 2, key);
        expect_one_connection();
    }
}

static void a_wrong_key_or_peer_is_named(void)
{
    request(&low, &high, 2, other_key);
    expect_failure("another secret");
    request(&low, &high, 3, key);
    expect_failure("some other process");
    low.failure = OK;
}

static void another_version_is_told_apart(void)
{
    struct handshake handshake;
    handshake_write_hello(&handshake, 1, 2, 0, key);
    strcpy(handshake.hello.preamble.version, "99.0");
    int socket = connect_to_high();
    assert(exchange(socket, &handshake.hello, sizeof handshake.hello, &handshake.challenge,
                    sizeof handshake.challenge));
    assert(handshake.challenge.result == HANDSHAKE_WRONG_VERSION);
    close(socket);
}

// Flips one bit anywhere in the three messages, or replays a response to another challenge.
static void no_damaged_handshake_gets_in(void)
{
    struct handshake handshake = {0};
    for (int round = 0; round < 400; round++) {
        uint8_t *damaged = (uint8_t *)&handshake + (size_t)rand_r(&seed) % sizeof handshake;
        uint8_t flip = (uint8_t)(1 << rand_r(&seed) % 8), welcome = 0, stale[PROOF_BYTES];
        int socket = connect_to_high();
        memcpy(stale, handshake.response, PROOF_BYTES);
        handshake_write_hello(&handshake, 1, 2, 0, key);
        *damaged ^= flip;
        exchange(socket, &handshake.hello, sizeof handshake.hello, &handshake.challenge,
                 sizeof handshake.challenge);
        *damaged ^= flip;
        bool in_response = damaged >= handshake.response;
        assert((handshake_respond(&handshake, key) == HANDSHAKE_OK) == in_response);
        if (in_response) {
            *damaged ^= flip;
            assert(exchange(socket, round % 2 ? stale : handshake.response, PROOF_BYTES, &welcome, 1) == 0);
        }
        close(socket);
        assert(high.socket < 0);
    }
}

static int count_descriptors(void)
{
    int count = 0;
    for (int descriptor = 0; descriptor < 1024; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static void silent_clients_are_bounded_and_keep_nobody_out(void)
{
    int silent[150], before = count_descriptors();
    for (size_t i = 0; i < LENGTH(silent); i++) {
        silent[i] = connect_to_high();
        step(&high);
    }
    assert(count_descriptors() - before - (int)LENGTH(silent) <= 64);
    request(&low, &high, 2, key);
    expect_one_connection();
    for (size_t i = 0; i < LENGTH(silent); i++)
        close(silent[i]);
}

static void a_port_in_use_is_an_error(void)
{
    struct peer third;
    assert(
        strstr(status_message(open_peer(&third, connection_manager_address(high.manager)->port)), "is free"));
}

static void the_soft_limit_is_raised_and_the_hard_one_named(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    assert(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max}) == 0);
    request(&low, &high, 2, key);
    expect_one_connection();
    assert(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}) == 0);
    request(&low, &high, 2, key);
    // The other side may still have silent clients queued, and could not take those either.
    while (!low.failure)
        step(&low);
    expect_failure("ulimit -n");
}

int main(void)
{
    assert(settings_load() == OK && open_peer(&low, 0) == OK && open_peer(&high, 0) == OK);
    crossing_requests_give_one_connection();
    a_wrong_key_or_peer_is_named();
    another_version_is_told_apart();
    no_damaged_handshake_gets_in();
    silent_clients_are_bounded_and_keep_nobody_out();
    a_port_in_use_is_an_error();
    the_soft_limit_is_raised_and_the_hard_one_named();
    _exit(0); // a leak checker needs descriptors
}
