#include "mpirun/job/barrier.h"

#include "base/map.h"
#include "base/memory.h"
#include "mpirun/protocol/address_page.h"
#include "mpirun/tree/merge.h"
#include "mpirun/tree/tree.h"

// Up to this many hosts, all address pages go with the release, and no rank has to ask for one.
enum { PUSHED_HOSTS_MAX = 16 };

static int hosts, ranks, exchanges;
static struct map arrived;        // by host
static struct tree_packet *pages; // of the hosts that have arrived
static int page_count;

// The first rank with each kind of address.
static struct arrival_sample {
    uint32_t kind;
    int rank, host;
} * samples;
static int sample_count;

void barrier_init(int host_count, int rank_count)
{
    hosts = host_count;
    ranks = rank_count;
    pages = allocate_zeroed((size_t)hosts, sizeof *pages);
}

static void note_sample(struct arrival_sample found)
{
    int i = 0;
    while (i < sample_count && samples[i].kind != found.kind)
        i++;
    if (i == sample_count) {
        samples = room_for_one_more(samples, sample_count++, sizeof *samples);
        samples[i] = found;
    } else if (found.rank < samples[i].rank) {
        samples[i] = found;
    }
}

static bool keep_page(const struct tree_packet *arrival)
{
    struct page_cursor cursor = {.data = arrival->data, .bytes = arrival->bytes};
    while (page_next(&cursor)) {
        if (cursor.entry.rank < 0 || cursor.entry.rank >= ranks)
            return false;
        note_sample((struct arrival_sample){cursor.entry.kind, cursor.entry.rank, arrival->host});
    }
    if (cursor.bytes)
        return false;
    pages[page_count++] =
        (struct tree_packet){PACKET_ADDRESSES,        ALL_HOSTS,
                             .rank = exchanges,       .value = arrival->host,
                             .bytes = arrival->bytes, .data = duplicate(arrival->data, arrival->bytes)};
    return true;
}

static int compare_ranks(const void *left, const void *right)
{
    return *(const int32_t *)left - *(const int32_t *)right;
}

// The pages of the sample ranks go to all hosts, since every rank needs them. They also invalidate pages that
// were cached in an earlier exchange.
static void publish_pages(void)
{
    for (const struct tree_packet *page = pages; page < pages + page_count; page++) {
        bool is_pushed = hosts <= PUSHED_HOSTS_MAX;
        for (int i = 0; i < sample_count; i++)
            is_pushed |= samples[i].host == page->value;
        merge_keep_page(page);
        if (is_pushed)
            tree_send(page);
        free((void *)page->data);
    }
    exchanges += page_count > 0;
}

static void release(void)
{
    publish_pages();
    SCOPED int32_t *sample_ranks = allocate((size_t)sample_count * sizeof *sample_ranks);
    for (int i = 0; i < sample_count; i++)
        sample_ranks[i] = samples[i].rank;
    qsort(sample_ranks, (size_t)sample_count, sizeof *sample_ranks, compare_ranks);
    tree_send(&(struct tree_packet){.kind = PACKET_RELEASE,
                                    .host = ALL_HOSTS,
                                    .data = (char *)sample_ranks,
                                    .bytes = (uint32_t)sample_count * (uint32_t)sizeof *sample_ranks});
    map_clear(&arrived);
    page_count = sample_count = 0;
}

void barrier_lose_host(int host)
{
    map_remove(&arrived, (uint64_t)host);
    if (--hosts > 0 && arrived.count == (size_t)hosts)
        release();
}

bool barrier_has_addresses(void)
{
    return exchanges > 0;
}

bool barrier_arrive(const struct tree_packet *arrival)
{
    if (arrival->bytes && !keep_page(arrival))
        return false;
    map_put(&arrived, (uint64_t)arrival->host, &arrived);
    if (arrived.count == (size_t)hosts)
        release();
    return true;
}
