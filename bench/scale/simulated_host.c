// Stands in for the remote shell and the host behind it. It runs the real proxy, which starts further copies,
// with a daemon that has no ranks but says what one with ranks would.
//
// The proxies that mpirun itself starts add up their traffic with it, in the file that TRAFFIC_FILE names.
#include "base/memory.h"
#include "job.h"
#include "mpirun/hangs/survey.h"
#include "mpirun/protocol/address_page.h"
#include "mpirun/tree/proxy.h"
#include "mpirun/tree/tree.h"

#include <fcntl.h>
#include <sodium/randombytes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
void __real_link_send(struct link *link, const struct tree_packet *packet);
void __real_link_attach_remote(struct link *link, int socket);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

// ---- Counting

// As in simulate.py.
enum row { ROW_LAUNCH, ROW_ADDRESSES, ROW_QUERIES, ROW_REPLIES, ROW_OTHER, ROWS };

static struct count {
    _Atomic int64_t packets, bytes;
} * counts;
static struct link *uplink;
static void (*take_from_parent)(struct link *link, const struct tree_packet *packet);

static enum row row_of(enum tree_packet_kind kind)
{
    switch (kind) {
    case PACKET_SETUP:
    case PACKET_LAUNCH: return ROW_LAUNCH;
    case PACKET_ARRIVED:
    case PACKET_RELEASE:
    case PACKET_WANT_PAGE:
    case PACKET_ADDRESSES: return ROW_ADDRESSES;
    case PACKET_QUERY: return ROW_QUERIES;
    case PACKET_REPLY: return ROW_REPLIES;
    default: return ROW_OTHER;
    }
}

static void count(const struct tree_packet *packet)
{
    counts[row_of(packet->kind)].packets++;
    counts[row_of(packet->kind)].bytes += PACKET_HEADER_BYTES + packet->bytes;
}

static void count_and_take(struct link *link, const struct tree_packet *packet)
{
    count(packet);
    take_from_parent(link, packet);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void __wrap_link_attach_remote(struct link *link, int socket)
{
    if (counts && !uplink) {
        uplink = link;
        take_from_parent = link->received;
        link->received = count_and_take;
    }
    __real_link_attach_remote(link, socket);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void __wrap_link_send(struct link *link, const struct tree_packet *packet)
{
    if (link == uplink)
        count(packet);
    __real_link_send(link, packet);
}

// ---- The daemon

// About those of UCX on one adapter.
enum { ADDRESS_BYTES = 160, UNIQUE_BYTES = 16 };

static struct link to_proxy;
static struct setup setup;
static struct launch launch;
static int own_number, releases, missing_pages;

static void send_up(struct tree_packet packet)
{
    packet.host = own_number;
    link_send(&to_proxy, &packet);
}

static void join_and_publish(void)
{
    static struct address_entry entry = {.kind = ADDRESS_KIND};
    static struct page_cursor cursor;
    struct evbuffer *page = evbuffer_new();
    struct joined_ranks joined = {0};
    randombytes_buf(entry.address, ADDRESS_BYTES);
    for (entry.rank = 0; entry.rank < launch.facts.rank_count; entry.rank++) {
        if (launch.ranks[entry.rank].host != own_number)
            continue;
        for (size_t i = 0; i < UNIQUE_BYTES; i++)
            entry.address[i] = (char)(entry.address[i] * 5 + 1);
        memcpy(entry.address, &entry.rank, sizeof entry.rank);
        page_add(page, &cursor, &entry, ADDRESS_BYTES);
        joined.items = room_for_one_more(joined.items, joined.count, sizeof *joined.items);
        joined.items[joined.count++] = (struct joined_rank){entry.rank, getpid(), launch.apps->argv[0]};
    }
    uint32_t bytes;
    SCOPED char *packed = codec_pack(code_joined_ranks, &joined, &bytes);
    free(joined.items);
    send_up((struct tree_packet){PACKET_ALL_JOINED, .data = packed, .bytes = bytes});
    send_up((struct tree_packet){PACKET_JOINED, .value = 1});
    send_up((struct tree_packet){PACKET_ARRIVED, .data = (char *)evbuffer_pullup(page, -1),
                                 .bytes = (uint32_t)evbuffer_get_length(page)});
    evbuffer_free(page);
}

// Those of its ranks' neighbours, and of their partners in collectives.
static void fetch_pages(void)
{
    int size = launch.facts.rank_count;
    SCOPED bool *wanted = allocate_zeroed((size_t)setup.host_count, sizeof *wanted);
    for (int rank = 0; rank < size; rank++) {
        if (launch.ranks[rank].host != own_number)
            continue;
        for (int i = 0; i < NEIGHBOURS; i++)
            wanted[launch.ranks[neighbour_of(rank, size, i)].host] = true;
        for (int distance = 1; distance < size; distance *= 2)
            wanted[launch.ranks[(rank + distance) % size].host] =
                wanted[launch.ranks[(rank + size - distance) % size].host] = true;
    }
    for (int host = 0; host < setup.host_count; host++) {
        missing_pages += wanted[host];
        if (wanted[host])
            send_up((struct tree_packet){PACKET_WANT_PAGE, .value = host});
    }
}

static void reply(const struct tree_packet *query)
{
    struct tree_packet packet = {PACKET_REPLY, .value = query->value};
    SCOPED char *packed = codec_pack(code_reply, &(struct reply){0}, &packet.bytes);
    packet.data = packed;
    send_up(packet);
}

// The barriers are those of the addresses, of MPI_Init and of MPI_Finalize.
static void on_packet(UNUSED struct link *link, const struct tree_packet *packet)
{
    if (packet->kind == PACKET_SETUP) {
        own_number = packet->host;
        if (!setup_unpack(&setup, packet->data, packet->bytes))
            die("the list of hosts is malformed");
    } else if (packet->kind == PACKET_LAUNCH) {
        if (!launch_unpack(&launch, packet->data, packet->bytes, setup.host_count))
            die("the description of the job is malformed");
        join_and_publish();
    } else if (packet->kind == PACKET_RELEASE && ++releases == 1) {
        fetch_pages();
    } else if (packet->kind == PACKET_RELEASE) {
        send_up((struct tree_packet){.kind = releases == 2 ? PACKET_ARRIVED : PACKET_FINISHED});
    } else if (packet->kind == PACKET_ADDRESSES && packet->host == own_number && --missing_pages == 0) {
        send_up((struct tree_packet){.kind = PACKET_ARRIVED});
    } else if (packet->kind == PACKET_QUERY) {
        reply(packet);
    } else if (packet->kind == PACKET_END) {
        send_up((struct tree_packet){.kind = PACKET_FINISHED});
    }
}

static void leave(UNUSED struct link *link, UNUSED const char *how)
{
    _exit(0);
}

static void ignore(UNUSED int signal_number)
{
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
_Noreturn void __wrap_daemon_run(int socket, UNUSED int adopting_as)
{
    loop_start(ignore);
    to_proxy = (struct link){.received = on_packet, .broken = leave};
    link_init(&to_proxy);
    link_attach(&to_proxy, socket);
    loop_run();
}

int main(int argc, char **argv)
{
    const char *path = getenv("TRAFFIC_FILE");
    if (path) {
        counts = mmap(NULL, ROWS * sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED,
                      open(path, O_RDWR | O_CLOEXEC), 0);
        if (counts == MAP_FAILED)
            die("cannot map %s: %m", path);
        unsetenv("TRAFFIC_FILE");
    }
    process_take_charge();
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], PROXY_OPTION) == 0)
            proxy_run(argc - i - 1, argv + i + 1);
    die("this program is simulate.py's remote shell");
}
