// What daemons read from the network comes through unchanged wherever it is cut, and does no harm if damaged.
#include "base/memory.h"
#include "mpirun/hangs/survey.h"
#include "mpirun/job/barrier.h"
#include "mpirun/protocol/address_page.h"
#include "mpirun/protocol/description.h"
#include "mpirun/protocol/link.h"
#include "random.h"

#include <assert.h>
#include <event2/buffer.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { ROUNDS = 20000, HOSTS = 2, RANKS = 3, PACKETS = 20, DATA_BYTES_MAX = 200 };

// The copy has no spare bytes, so that the address sanitizer sees any read past its end.
static char *damaged(const char *data, size_t *bytes)
{
    static const int32_t extremes[] = {-1, 0, 1, INT32_MAX, INT32_MIN, 1000};
    if (below(4) == 0)
        *bytes = below(*bytes);
    char *copy = duplicate(data, *bytes);
    for (size_t changes = below(4); changes && *bytes > sizeof *extremes; changes--) {
        if (below(2))
            copy[below(*bytes)] = (char)below(256);
        else
            memcpy(copy + below(*bytes - sizeof *extremes), &extremes[below(LENGTH(extremes))],
                   sizeof *extremes);
    }
    return copy;
}

static size_t length_of_all(char *const *texts)
{
    size_t length = 0;
    for (; *texts; texts++)
        length += strlen(*texts);
    return length;
}

static void a_setup_is_read_back_and_a_damaged_one_stays_in_bounds(void)
{
    struct setup got, sent = {.host_count = HOSTS,
                              .names = (char *[]){"one", "two", NULL},
                              .users = (char *[]){"", "wren", NULL},
                              .settings = (char *[]){NULL},
                              .prefix = "/opt/a b",
                              .measure = true};
    uint32_t bytes;
    SCOPED char *packed = setup_pack(&sent, &bytes);
    assert(setup_unpack(&got, packed, bytes) && got.host_count == HOSTS && got.measure && !got.settings[0]);
    assert(strcmp(got.users[1], "wren") == 0 && strcmp(got.prefix, "/opt/a b") == 0);
    free(got.storage);
    free(got.expansion);

    for (int round = 0; round < ROUNDS; round++) {
        size_t left = bytes;
        SCOPED char *copy = damaged(packed, &left);
        if (setup_unpack(&got, copy, left))
            assert(length_of_all(got.names) + length_of_all(got.users) < left && !got.users[got.host_count]);
        free(got.storage);
        free(got.expansion);
    }
}

static void a_launch_is_read_back_and_a_damaged_one_stays_in_bounds(void)
{
    char *empties[100] = {0};
    for (size_t i = 0; i + 1 < LENGTH(empties); i++)
        empties[i] = "";
    struct launch got,
        sent = {.facts = {.rank_count = RANKS, .app_count = 1},
                .apps = &(struct launch_app){(char *[]){"a", "\xff\n", NULL}, empties, "/", "", true},
                .ranks = (struct launch_rank[]){{0, 0}, {1, 0}, {1, 0}},
                .rankfile_cpus = (char *[]){"0", "", "1-2", NULL},
                .environment = (char *[]){"A=b", NULL},
                .parent_port = ""};
    uint32_t bytes;
    SCOPED char *packed = launch_pack(&sent, &bytes);
    assert(launch_unpack(&got, packed, bytes, HOSTS) && got.ranks[2].host == 1);
    assert(strcmp(got.apps->argv[1], "\xff\n") == 0 && strcmp(got.rankfile_cpus[2], "1-2") == 0);
    free(got.storage);
    free(got.expansion);
    assert(!launch_unpack(&got, packed, bytes, 1));
    free(got.storage);
    free(got.expansion);

    for (int round = 0; round < ROUNDS; round++) {
        size_t left = bytes;
        SCOPED char *copy = damaged(packed, &left);
        bool accepted = launch_unpack(&got, copy, left, HOSTS);
        for (int rank = 0; accepted && rank < got.facts.rank_count; rank++) {
            const struct launch_app *app = &got.apps[got.ranks[rank].app];
            assert(got.ranks[rank].host < HOSTS && app->argv[0] && length_of_all(app->argv) < left);
        }
        free(got.storage);
        free(got.expansion);
    }
}

static uint32_t packed_size_of_map(struct launch_rank *ranks, int count, int hosts)
{
    char *none[] = {NULL};
    struct launch_app app = {(char *[]){"a", NULL}, none, "", "", false};
    struct launch got, sent = {.facts = {.rank_count = count, .app_count = 2},
                               .apps = (struct launch_app[]){app, app},
                               .ranks = ranks,
                               .rankfile_cpus = none,
                               .environment = none,
                               .parent_port = ""};
    uint32_t bytes;
    SCOPED char *packed = launch_pack(&sent, &bytes);
    assert(launch_unpack(&got, packed, bytes, hosts) &&
           memcmp(got.ranks, ranks, (size_t)count * sizeof *ranks) == 0);
    free(got.storage);
    free(got.expansion);
    return bytes;
}

static void any_map_is_read_back_and_a_regular_one_does_not_grow_with_its_ranks(void)
{
    enum { MANY = 100000, MANY_HOSTS = 782, SHUFFLE = 101 };
    static struct launch_rank ranks[MANY];
    for (int each = 1; each <= 128; each *= 2) {
        for (int rank = 0; rank < MANY; rank++)
            ranks[rank] = (struct launch_rank){rank / each * SHUFFLE % MANY_HOSTS, rank >= MANY - 128};
        assert(packed_size_of_map(ranks, MANY, MANY_HOSTS) < 6 * MANY_HOSTS);
    }
    for (int round = 0; round < ROUNDS / 10; round++) {
        int count = 1 + (int)below(30);
        for (int rank = 0; rank < count; rank++)
            ranks[rank] = (struct launch_rank){(int)below(3), below(9) == 0};
        packed_size_of_map(ranks, count, 3);
    }
}

static void unused_host_numbers_do_not_travel(void)
{
    static char *names[10001];
    for (int host = 0; host < 10000; host++)
        names[host] = host == 7 ? "seven" : host == 9000 ? "last" : "";
    struct setup got,
        sent = {.host_count = 10000, .names = names, .users = names, .settings = &names[10000], .prefix = ""};
    uint32_t bytes;
    SCOPED char *packed = setup_pack(&sent, &bytes);
    assert(bytes < sizeof sent + 100 && setup_unpack(&got, packed, bytes) && !got.names[10000]);
    for (int host = 0; host < 10000; host++)
        assert(strcmp(got.names[host], names[host]) == 0);
    free(got.storage);
    free(got.expansion);
}

static void addresses_are_read_back_and_damaged_ones_do_not_upset_the_barrier(void)
{
    static struct address_entry entries[RANKS];
    static const size_t lengths[RANKS] = {600, 20, 700};
    struct evbuffer *page = evbuffer_new();
    struct page_cursor cursor = {0};
    for (int rank = 0; rank < RANKS; rank++) {
        entries[rank].rank = rank;
        for (size_t i = 0; i < lengths[rank]; i++)
            entries[rank].address[i] = (char)(i < 300 ? 1 + below(255) : 7);
        page_add(page, &cursor, &entries[rank], lengths[rank]);
    }
    struct tree_packet arrival = {.data = (char *)evbuffer_pullup(page, -1),
                                  .bytes = (uint32_t)evbuffer_get_length(page)};
    cursor = (struct page_cursor){.data = arrival.data, .bytes = arrival.bytes};
    for (int rank = 0; rank < RANKS; rank++)
        assert(page_next(&cursor) && cursor.entry.rank == rank && cursor.address_bytes == lengths[rank] &&
               memcmp(cursor.entry.address, entries[rank].address, lengths[rank]) == 0);
    assert(!page_next(&cursor) && cursor.bytes == 0);

    barrier_init(1, RANKS);
    assert(barrier_arrive(&arrival));
    int refused = 0;
    for (int round = 0; round < ROUNDS; round++) {
        size_t left = arrival.bytes;
        SCOPED char *copy = damaged(arrival.data, &left);
        refused += !barrier_arrive(&(struct tree_packet){.data = copy, .bytes = (uint32_t)left});
        assert(barrier_arrive(&(struct tree_packet){0}));
    }
    assert(refused > 0 && refused < ROUNDS);
    evbuffer_free(page);
}

static void replies_add_up_and_damaged_ones_stay_in_bounds(void)
{
    struct reply sum = {0}, sent = {.census = {.waiting = 3, .doubts = 4, .packets_sent = UINT64_MAX},
                                    .exits = {2, (int32_t[]){7, 9}},
                                    .activity_count = 1,
                                    .activities = &(struct activity){5, 99, "one", "MPI_Recv", "", "a\nb"}};
    uint32_t bytes;
    SCOPED char *packed = codec_pack(code_reply, &sent, &bytes);
    reply_merge(&sum, packed, bytes);
    reply_merge(&sum, packed, bytes - 1);
    reply_merge(&sum, packed, bytes);
    assert(sum.census.waiting == 6 && sum.census.doubts == 4 && sum.census.packets_sent == UINT64_MAX - 1);
    assert(sum.exits.count == 4 && sum.exits.ranks[3] == 9);
    assert(sum.activity_count == 2 && strcmp(sum.activities[1].near_misses, "a\nb") == 0);
    reply_free(&sum);

    for (int round = 0; round < ROUNDS; round++) {
        size_t left = bytes;
        SCOPED char *copy = damaged(packed, &left);
        sum = (struct reply){0};
        reply_merge(&sum, copy, left);
        assert((size_t)sum.exits.count + (size_t)sum.activity_count <= left);
        reply_free(&sum);
    }
}

static int received;
static bool is_intact, is_broken;

static void on_packet(UNUSED struct link *link, const struct tree_packet *packet)
{
    assert(packet->kind >= 0 && packet->kind < PACKET_KINDS);
    bool right = packet->rank == received++ && (int32_t)packet->bytes == packet->value;
    for (uint32_t i = 0; i < packet->bytes; i++)
        right &= packet->data[i] == (char)i;
    assert(right || !is_intact);
}

static void on_broken(UNUSED struct link *link, UNUSED const char *how)
{
    is_broken = true;
}

static void feed_in_pieces(const char *stream, size_t bytes)
{
    int ends[2];
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    struct link link = {.received = on_packet, .broken = on_broken};
    link_init(&link);
    link_attach(&link, ends[0]);
    received = is_broken = 0;
    for (size_t at = 0, piece; at < bytes && !is_broken; at += piece) {
        piece = (size_t)smaller((int64_t)(1 + below(DATA_BYTES_MAX)), (int64_t)(bytes - at));
        assert(write(ends[1], stream + at, piece) == (ssize_t)piece);
        link_drain(&link);
    }
    assert(!is_intact || (received == PACKETS && !is_broken));
    close(ends[1]);
    link_drain(&link);
    assert(is_broken);
    evbuffer_free(link.incoming);
    evbuffer_free(link.outgoing);
    evbuffer_free(link.wire);
    evbuffer_free(link.unacknowledged);
}

static void packets_arrive_whole_wherever_their_stream_is_cut(void)
{
    static struct link sender;
    link_init(&sender);
    char data[DATA_BYTES_MAX];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)i;
    for (int i = 0; i < PACKETS; i++) {
        int bytes = i % 3 ? (int)below(sizeof data) : 0;
        link_send(&sender,
                  &(struct tree_packet){.rank = i, .value = bytes, .data = data, .bytes = (uint32_t)bytes});
    }
    const char *stream = (char *)evbuffer_pullup(sender.outgoing, -1);
    for (int round = 0; round < ROUNDS / 20; round++) {
        size_t bytes = evbuffer_get_length(sender.outgoing);
        is_intact = round % 4 == 0;
        SCOPED char *copy = is_intact ? duplicate(stream, bytes) : damaged(stream, &bytes);
        feed_in_pieces(copy, bytes);
    }
}

// Passes on all that `from` holds, in pieces of any size.
static bool pass_on(struct evbuffer *from, struct cipher *to, struct evbuffer *plain)
{
    char piece[30000];
    for (int bytes; (bytes = evbuffer_remove(from, piece, 1 + below(below(2) ? 20 : sizeof piece))) > 0;)
        if (!cipher_decrypt(to, piece, (size_t)bytes, plain))
            return false;
    return true;
}

static void a_cipher_delivers_only_what_was_sent_with_the_same_token(void)
{
    static const uint8_t token[TOKEN_BYTES] = "right", other_token[TOKEN_BYTES] = "wrong";
    static char text[150000];
    memset(text, 'a', sizeof text);
    for (int round = 0; round < 60; round++) {
        bool has_other_token = round % 3 == 1, is_altered = round % 3 == 2;
        struct evbuffer *there = evbuffer_new(), *back = evbuffer_new(), *plain = evbuffer_new();
        struct cipher *sender = cipher_new(token, there);
        struct cipher *receiver = cipher_new(has_other_token ? other_token : token, back);
        size_t bytes = 1 + below(sizeof text);
        assert(pass_on(back, sender, plain));
        evbuffer_add(plain, text, bytes);
        cipher_encrypt(sender, plain);
        uint8_t *wire = evbuffer_pullup(there, -1);
        assert(!memmem(wire, evbuffer_get_length(there), text, 8));
        wire[below(evbuffer_get_length(there))] ^= is_altered;
        bool is_whole = pass_on(there, receiver, plain) && evbuffer_get_length(plain) == bytes;
        assert(is_whole == (!has_other_token && !is_altered));
        size_t got = evbuffer_get_length(plain);
        assert(got == 0 || memcmp(evbuffer_pullup(plain, -1), text, got) == 0);
        cipher_free(sender);
        cipher_free(receiver);
        evbuffer_free(there);
        evbuffer_free(back);
        evbuffer_free(plain);
    }
}

int main(void)
{
    loop_start(NULL);
    a_setup_is_read_back_and_a_damaged_one_stays_in_bounds();
    a_launch_is_read_back_and_a_damaged_one_stays_in_bounds();
    any_map_is_read_back_and_a_regular_one_does_not_grow_with_its_ranks();
    unused_host_numbers_do_not_travel();
    addresses_are_read_back_and_damaged_ones_do_not_upset_the_barrier();
    replies_add_up_and_damaged_ones_stay_in_bounds();
    packets_arrive_whole_wherever_their_stream_is_cut();
    a_cipher_delivers_only_what_was_sent_with_the_same_token();
    return 0;
}
