#include "mpirun/hangs/survey.h"

#include "base/memory.h"

void rank_list_add(struct rank_list *list, int32_t rank)
{
    list->ranks = room_for_one_more(list->ranks, list->count, sizeof rank);
    list->ranks[list->count++] = rank;
}

static void code_rank_list(struct codec *codec, struct rank_list *list)
{
    code_array(codec, &list->count, &list->ranks, sizeof *list->ranks);
}

void code_query(struct codec *codec, void *subject)
{
    struct query *query = subject;
    CODE(codec, query->kind);
    CODE(codec, query->mark);
    CODE(codec, query->wants_exits);
    code_rank_list(codec, &query->exits);
    CODE(codec, query->standstill);
}

void code_reply(struct codec *codec, void *subject)
{
    struct reply *reply = subject;
    CODE(codec, reply->census);
    code_rank_list(codec, &reply->exits);
    CODE(codec, reply->activity_count);
    if (!code_room(codec, &reply->activities, reply->activity_count, sizeof *reply->activities))
        return;
    for (int i = 0; i < reply->activity_count; i++) {
        struct activity *activity = &reply->activities[i];
        CODE(codec, activity->rank);
        CODE(codec, activity->pid);
        code_text(codec, &activity->host);
        code_text(codec, &activity->call);
        code_text(codec, &activity->source);
        code_text(codec, &activity->near_misses);
    }
}

void reply_add_activity(struct reply *reply, const struct activity *activity)
{
    reply->activities = room_for_one_more(reply->activities, reply->activity_count, sizeof *activity);
    reply->activities[reply->activity_count++] = (struct activity){activity->rank,
                                                                   activity->pid,
                                                                   duplicate_string(activity->host),
                                                                   duplicate_string(activity->call),
                                                                   duplicate_string(activity->source),
                                                                   duplicate_string(activity->near_misses)};
}

static void add_census(struct census *sum, const struct census *part)
{
    sum->exited += part->exited;
    sum->waiting += part->waiting;
    sum->polling += part->polling;
    sum->dormant += part->dormant;
    sum->unsure += part->unsure;
    sum->doubts |= part->doubts;
    sum->changes += part->changes;
    sum->progress += part->progress;
    sum->packets_sent += part->packets_sent;
    sum->packets_received += part->packets_received;
    sum->packets_lost += part->packets_lost;
}

void reply_merge(struct reply *sum, const char *data, size_t bytes)
{
    struct reply part = {0};
    SCOPED void *storage = NULL;
    if (!codec_unpack(code_reply, &part, &storage, data, bytes))
        return;
    add_census(&sum->census, &part.census);
    for (int i = 0; i < part.exits.count; i++)
        rank_list_add(&sum->exits, part.exits.ranks[i]);
    for (int i = 0; i < part.activity_count; i++)
        reply_add_activity(sum, &part.activities[i]);
}

void reply_free(struct reply *reply)
{
    for (int i = 0; i < reply->activity_count; i++) {
        free(reply->activities[i].host);
        free(reply->activities[i].call);
        free(reply->activities[i].source);
        free(reply->activities[i].near_misses);
    }
    free(reply->activities);
    free(reply->exits.ranks);
}
