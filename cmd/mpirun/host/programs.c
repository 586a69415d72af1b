#include "mpirun/host/programs.h"

#include "base/memory.h"
#include "mpirun/host/descendants.h"

#include <string.h>

static void report_library(const struct rank *rank, const char *protocol)
{
    static int last_round;
    static const char *last_protocol = "";
    if (rank->programs == last_round && strcmp(protocol, last_protocol) == 0)
        return;
    last_round = rank->programs;
    last_protocol = protocol;
    host_send((struct tree_packet){.kind = PACKET_LIBRARY,
                                   .rank = rank->number,
                                   .value = rank->programs,
                                   .data = protocol,
                                   .bytes = (uint32_t)strlen(protocol)});
}

static void report_when_all_have_joined(const struct rank *rank, pid_t program)
{
    static struct joined_ranks joined;
    joined.items = room_for_one_more(joined.items, joined.count, sizeof *joined.items);
    joined.items[joined.count++] = (struct joined_rank){rank->number, program, process_program(program)};
    if (joined.count < host.rank_count)
        return;
    uint32_t bytes;
    SCOPED char *packed = codec_pack(code_joined_ranks, &joined, &bytes);
    host_send((struct tree_packet){.kind = PACKET_ALL_JOINED, .data = packed, .bytes = bytes});
}

void programs_count(struct rank *rank, pid_t program, const char *protocol)
{
    rank->programs++;
    report_library(rank, protocol);
    if (rank->programs == 1)
        report_when_all_have_joined(rank, program);
}

void programs_require_all(const struct rank *rank)
{
    static int reported_round;
    if (rank->programs > reported_round)
        host_send((struct tree_packet){.kind = PACKET_JOINED, .rank = rank->number, .value = rank->programs});
    reported_round = (int)larger(reported_round, rank->programs);
}
