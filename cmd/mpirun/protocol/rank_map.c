#include "mpirun/protocol/rank_map.h"

#include "base/memory.h"

static int64_t place_in_run(const struct rank_run *run, int rank)
{
    return (int64_t)run->first + rank / run->each % run->hosts;
}

// The longest run that starts with the first of these ranks. `places` are by host.
static struct rank_run find_run(const struct launch_rank *ranks, int count, const int32_t *places)
{
    struct rank_run run = {0, ranks->app, places[ranks->host], INT32_MAX, 1};
    while (run.each < count && ranks[run.each].host == ranks->host)
        run.each++;
    for (; run.count < count && ranks[run.count].app == run.app; run.count++) {
        int32_t place = places[ranks[run.count].host];
        if (run.hosts == INT32_MAX && run.count > 0 && run.count % run.each == 0 && place == run.first)
            run.hosts = run.count / run.each;
        if (place != place_in_run(&run, run.count))
            break;
    }
    return run;
}

struct rank_map rank_map_of(const struct launch_rank *ranks, int count)
{
    struct rank_map map = {0};
    int64_t limit = 0;
    for (int rank = 0; rank < count; rank++)
        limit = larger(limit, ranks[rank].host + 1);
    SCOPED int32_t *places = allocate_zeroed((size_t)limit, sizeof *places);
    for (int rank = 0; rank < count; rank++) {
        int host = ranks[rank].host;
        if (rank > 0 && (places[host] || host == ranks->host))
            continue;
        map.hosts = room_for_one_more(map.hosts, map.host_count, sizeof *map.hosts);
        places[host] = map.host_count;
        map.hosts[map.host_count++] = host;
    }
    for (int rank = 0; rank < count; rank += map.runs[map.run_count++].count) {
        map.runs = room_for_one_more(map.runs, map.run_count, sizeof *map.runs);
        map.runs[map.run_count] = find_run(ranks + rank, count - rank, places);
    }
    return map;
}

void code_rank_map(struct codec *codec, struct rank_map *map)
{
    code_array(codec, &map->host_count, &map->hosts, sizeof *map->hosts);
    code_array(codec, &map->run_count, &map->runs, sizeof *map->runs);
}

static bool is_valid(const struct rank_map *map, int rank_count, int app_count, int host_limit)
{
    for (int i = 0; i < map->host_count; i++)
        if (map->hosts[i] < 0 || map->hosts[i] >= host_limit)
            return false;
    int64_t ranks = 0;
    for (const struct rank_run *run = map->runs; run < map->runs + map->run_count; ranks += run++->count)
        if (run->count < 1 || run->each < 1 || run->hosts < 1 || run->app < 0 || run->app >= app_count ||
            run->first < 0 ||
            run->first + smaller((run->count - 1) / run->each, run->hosts - 1) >= map->host_count)
            return false;
    return ranks == rank_count;
}

struct launch_rank *rank_map_expand(const struct rank_map *map, int rank_count, int app_count, int host_limit)
{
    if (!is_valid(map, rank_count, app_count, host_limit))
        return NULL;
    struct launch_rank *ranks = allocate((size_t)rank_count * sizeof *ranks), *next = ranks;
    for (const struct rank_run *run = map->runs; run < map->runs + map->run_count; run++)
        for (int rank = 0; rank < run->count; rank++)
            *next++ = (struct launch_rank){map->hosts[place_in_run(run, rank)], run->app};
    return ranks;
}
