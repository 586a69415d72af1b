#include "p2p/explain.h"

#include "comm/lookup.h"
#include "engine/blocked.h"
#include "p2p/p2p.h"

enum { KINDS_SHOWN = 4, MESSAGES_EXAMINED = 10000 };

// Unreceived messages, counted by sender, context and tag.
struct tally {
    struct kind {
        struct unexpected_summary first;
        int count;
    } kinds[KINDS_SHOWN];
    int kind_count, examined;
    bool incomplete, only_the_programs;
};

static bool are_alike(const struct unexpected_summary *a, const struct unexpected_summary *b)
{
    return a->peer == b->peer && a->context == b->context &&
           (a->tag == b->tag || a->context % CONTEXT_USES != CONTEXT_USER);
}

static bool count_message(void *subject, const struct unexpected_summary *message)
{
    struct tally *tally = subject;
    if (tally->only_the_programs && message->context % CONTEXT_USES != CONTEXT_USER)
        return true;
    int i = 0;
    while (i < tally->kind_count && !are_alike(&tally->kinds[i].first, message))
        i++;
    if (i == KINDS_SHOWN || ++tally->examined > MESSAGES_EXAMINED) {
        tally->incomplete = true;
        return false;
    }
    if (i == tally->kind_count)
        tally->kinds[tally->kind_count++].first = *message;
    tally->kinds[i].count++;
    return true;
}

static const char *label_context(uint64_t context, char label[COMM_LABEL_BYTES])
{
    const struct comm *comm = comm_with_context(context - context % CONTEXT_USES);
    return comm && comm->object.handles ? comm_label(comm, label)
                                        : "a communicator that it has freed or not yet made";
}

static void print_kind(const struct kind *kind, FILE *out)
{
    const struct unexpected_summary *message = &kind->first;
    char label[COMM_LABEL_BYTES];
    if (kind->count == 1)
        fputs("holds an unreceived message", out);
    else
        fprintf(out, "holds %d unreceived messages", kind->count);
    fprintf(out, " from rank %d", message->source);
    if (message->context % CONTEXT_USES == CONTEXT_USER)
        fprintf(out, " with tag %d", message->tag);
    else if (message->context % CONTEXT_USES == CONTEXT_PARTITIONED)
        fputs(" for a partitioned receive", out);
    else
        fputs(" for a collective call", out);
    fprintf(out, ", %s\n", label_context(message->context, label));
}

static void list_messages(FILE *out, bool only_the_programs)
{
    struct tally tally = {.only_the_programs = only_the_programs};
    p2p_each_unexpected(count_message, &tally);
    for (int i = 0; i < tally.kind_count; i++)
        print_kind(&tally.kinds[i], out);
    if (tally.incomplete)
        fputs("holds more unreceived messages than these\n", out);
}

void p2p_list_unreceived(FILE *out)
{
    list_messages(out, true);
}

static void list_near_misses(FILE *out)
{
    list_messages(out, false);
}

void p2p_explain_start(void)
{
    static struct backlog backlog = {.describe = list_near_misses};
    blocked_add_backlog(&backlog);
}
