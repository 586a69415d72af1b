// Two switchboards on the loopback interface, and callers that they must not let in.
#include "net/switchboard.h"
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

static struct party {
    struct switchboard *board;
    int socket;
    status failure;
} low, high;

static const uint8_t *key_for(void *owner, UNUSED uint64_t caller, UNUSED uint32_t door)
{
    return ((struct party *)owner)->socket < 0 ? key : NULL;
}

static void connected(void *owner, uint64_t other, int socket)
{
    struct party *party = owner;
    assert(party->socket < 0 && other == (party == &low ? 2 : 1));
    party->socket = socket;
}

static void call_failed(void *owner, UNUSED uint64_t other, status failure)
{
    ((struct party *)owner)->failure = failure;
}

static status open_party(struct party *party, int port)
{
    static char *loopback[] = {"127.0.0.0/8"};
    struct switchboard_options options = {.identity = party == &low ? 1 : 2,
                                          .include = {loopback, 1, false},
                                          .first_port = port,
                                          .port_count = 1,
                                          .silence_seconds = 60,
                                          .patient = true,
                                          .callers = 5000,
                                          .owner = party,
                                          .key_for = key_for,
                                          .connected = connected,
                                          .call_failed = call_failed};
    *party = (struct party){.socket = -1};
    return switchboard_open(&options, &party->board);
}

static void step(const struct party *party)
{
    status result = switchboard_poll(party->board);
    if (result)
        die("%s", status_message(result));
}

static void call(struct party *from, const struct party *to, uint64_t identity, const uint8_t *with)
{
    from->failure = OK;
    switchboard_call(from->board, identity, switchboard_contact(to->board), 0, with);
}

static void step_either(void)
{
    struct pollfd both[] = {{switchboard_descriptor(low.board), POLLIN, 0},
                            {switchboard_descriptor(high.board), POLLIN, 0}};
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
    while (low.socket < 0 || high.socket < 0 || switchboard_is_busy(low.board) ||
           switchboard_is_busy(high.board)) {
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
    const struct contact *contact = switchboard_contact(high.board);
    int socket = socket_connect(contact->addresses, contact->port, 60);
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

static void crossing_calls_give_one_connection(void)
{
    for (int round = 0; round < 200; round++) {
        bool low_first = round % 2;
        low_first ? call(&low, &high, 2, key) : call(&high, &low, 1, key);
        for (int head_start = rand_r(&seed) % 6; head_start > 0; head_start--)
            step_either();
        if ((low_first ? high : low).socket < 0)
            low_first ? call(&high, &low, 1, key) : call(&low, &high, 2, key);
        expect_one_connection();
    }
}

static void a_wrong_key_or_party_is_named(void)
{
    call(&low, &high, 2, other_key);
    expect_failure("another secret");
    call(&low, &high, 3, key);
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
    assert(handshake.challenge.verdict == VERDICT_OTHER_VERSION);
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
        assert((handshake_respond(&handshake, key) == VERDICT_GOOD) == in_response);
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

static void silent_callers_are_bounded_and_keep_nobody_out(void)
{
    int silent[150], before = count_descriptors();
    for (size_t i = 0; i < LENGTH(silent); i++) {
        silent[i] = connect_to_high();
        step(&high);
    }
    assert(count_descriptors() - before - (int)LENGTH(silent) <= 64);
    call(&low, &high, 2, key);
    expect_one_connection();
    for (size_t i = 0; i < LENGTH(silent); i++)
        close(silent[i]);
}

static void a_port_in_use_is_an_error(void)
{
    struct party third;
    assert(strstr(status_message(open_party(&third, switchboard_contact(high.board)->port)), "is free"));
}

static void the_soft_limit_is_raised_and_the_hard_one_named(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    assert(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max}) == 0);
    call(&low, &high, 2, key);
    expect_one_connection();
    assert(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}) == 0);
    call(&low, &high, 2, key);
    // The other side may still have silent callers queued, and could not take those either.
    while (!low.failure)
        step(&low);
    expect_failure("ulimit -n");
}

int main(void)
{
    assert(open_party(&low, 0) == OK && open_party(&high, 0) == OK);
    crossing_calls_give_one_connection();
    a_wrong_key_or_party_is_named();
    another_version_is_told_apart();
    no_damaged_handshake_gets_in();
    silent_callers_are_bounded_and_keep_nobody_out();
    a_port_in_use_is_an_error();
    the_soft_limit_is_raised_and_the_hard_one_named();
    _exit(0); // a leak checker needs descriptors
}
