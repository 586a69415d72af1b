#include "mpirun/job/barrier.h"

#include "base/memory.h"
#include "boot/protocol.h"
#include "mpirun/tree/tree.h"

#include <string.h>

static int hosts, ranks, arrived;
static struct card **cards; // by rank
static size_t largest_card;

void barrier_init(int host_count, int rank_count)
{
    hosts = host_count;
    ranks = rank_count;
    cards = allocate_zeroed((size_t)ranks, sizeof(struct card *));
}

static bool keep_cards(const char *data, size_t bytes)
{
    for (size_t size; bytes; data += size, bytes -= size) {
        struct card card;
        if (bytes < sizeof card)
            return false;
        memcpy(&card, data, sizeof card);
        size = card_size(card.bytes);
        if (card.bytes < 0 || card.bytes > CARD_BYTES_MAX || size > bytes || card.rank < 0 ||
            card.rank >= ranks || cards[card.rank])
            return false;
        cards[card.rank] = duplicate(data, size);
        largest_card = size > largest_card ? size : largest_card;
    }
    return true;
}

static void release(void)
{
    size_t bytes = (size_t)ranks * largest_card;
    SCOPED char *table = allocate_zeroed(bytes, 1);
    for (int rank = 0; bytes && rank < ranks; rank++) {
        if (cards[rank])
            memcpy(table + (size_t)rank * largest_card, cards[rank], card_size(cards[rank]->bytes));
        free(cards[rank]);
        cards[rank] = NULL;
    }
    tree_send(&(struct packet){.kind = PACKET_RELEASE,
                               .host = ALL_HOSTS,
                               .value = (int32_t)largest_card,
                               .data = table,
                               .bytes = (uint32_t)bytes});
    arrived = 0;
    largest_card = 0;
}

bool barrier_arrive(const struct packet *arrival)
{
    if (!keep_cards(arrival->data, arrival->bytes))
        return false;
    if (++arrived == hosts)
        release();
    return true;
}
