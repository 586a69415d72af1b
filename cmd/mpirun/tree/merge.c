#include "mpirun/tree/merge.h"

#include "base/map.h"
#include "base/memory.h"
#include "mpirun/protocol/page_cache.h"
#include "mpirun/tree/gathering.h"
#include "mpirun/tree/tree.h"

// A proxy waits less long than mpirun, so that a silent host does not hide the others' replies. Later replies
// are passed on one by one.
static const double SECONDS_FOR_REPLIES = 1;

static int own_number, hosts;
static void (*to_parent)(const struct tree_packet *packet);

void merge_init(int own_host, int host_count, void (*send_up)(const struct tree_packet *packet))
{
    own_number = own_host;
    hosts = host_count;
    to_parent = send_up;
}

static void send_sum(struct gathering *gathering)
{
    struct tree_packet packet = {PACKET_REPLY, own_number, .rank = gathering->answered - 1,
                                 .value = gathering->serial};
    SCOPED char *packed = codec_pack(code_reply, &gathering->sum, &packet.bytes);
    packet.data = packed;
    if (gathering->answered > 0)
        to_parent(&packet);
}

static void send_page(int64_t host, const struct tree_packet *page)
{
    struct tree_packet packet = *page;
    packet.host = (int32_t)host;
    tree_send(&packet);
}

void merge_keep_page(const struct tree_packet *page)
{
    page_cache_put(page, send_page);
}

// Of these notices, mpirun acts only on the first with each value, and on the backtrace of the first crash.
static bool is_repeated(const struct tree_packet *packet)
{
    static struct map passed;
    static int crashed_host = ALL_HOSTS;
    if (packet->kind == PACKET_CRASH && crashed_host == ALL_HOSTS)
        crashed_host = packet->host;
    bool counts_once = packet->kind == PACKET_CRASH || packet->kind == PACKET_PEER_LOST ||
                       packet->kind == PACKET_LATE_FAILURE || packet->kind == PACKET_JOINED ||
                       packet->kind == PACKET_EXITED || (packet->kind == PACKET_WARNING && packet->value) ||
                       (packet->kind == PACKET_FAILURE && packet->host != crashed_host);
    return counts_once && !packet->serial &&
           map_put(&passed, (uint64_t)packet->kind << 32 | (uint32_t)packet->value, &passed);
}

static void ask_for_page(int host)
{
    to_parent(&(struct tree_packet){PACKET_WANT_PAGE, own_number, .value = host});
}

void merge_ask_new_parent(void)
{
    page_cache_ask_again(ask_for_page);
}

void merge_pass_up(const struct tree_packet *packet)
{
    if (packet->kind == PACKET_WANT_PAGE) {
        if (page_cache_ask(packet->value, packet->host, send_page))
            ask_for_page(packet->value);
    } else if (packet->kind == PACKET_REPLY ? !gathering_take(packet) : !is_repeated(packet)) {
        to_parent(packet);
    }
}

static void expect_no_reply_from(int host)
{
    static struct map dead;
    for (const struct daemon_branch *branch = tree_node.branches; branch < tree_node.end; branch++)
        hosts -= host >= branch->first && host < branch->end && !map_put(&dead, (uint64_t)host, &dead);
}

void merge_pass_down(const struct tree_packet *packet)
{
    if (packet->kind == PACKET_DEAD_HOST)
        expect_no_reply_from(packet->value);
    if (packet->kind == PACKET_QUERY && hosts > 1) {
        struct gathering gathering = {.serial = packet->value, .hosts = hosts, .done = send_sum};
        gathering_begin(duplicate(&gathering, sizeof gathering), SECONDS_FOR_REPLIES);
    }
    if (packet->kind == PACKET_ADDRESSES)
        merge_keep_page(packet);
    if (packet->kind != PACKET_ADDRESSES || packet->host == ALL_HOSTS)
        tree_send(packet);
}
