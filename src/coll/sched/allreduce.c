// Allreduce, and the barrier as an allreduce of nothing.
//
// The vector goes up through stages, in each of which a few ranks that are neighbours in the order of
// positions combine what they hold, and then comes down through them again. For short vectors this is
// recursive doubling among the hosts' leaders. For long ones it is Rabenseifner's algorithm, first within
// each host and then in several lanes among hosts. Every element is reduced by one rank, or alike by all that
// do, so all ranks get the same bits.
#include "coll/sched/algorithms.h"

enum {
    RADIX_MAX = STAR_RADIX,
    STAGES_MAX = 64,
    STAR_BYTES_MAX = 2 << 10,
    SWAP_BYTES_MAX = 8 << 10,    // up to here, a step costs more than the bytes that splitting would save
    LONG_BYTES_MIN = 64 << 10,   // from here on, more partners at once cost less than folding
    CHUNK_BYTES_MIN = 512 << 10, // what one stage works on at a time
    CHUNK_BYTES_MAX = 16 << 20,
};

struct allreduce_stage {
    enum {
        FOLD,  // the first rank gets everything, and the others idle until the way down
        SPLIT, // each gets a share
        SWAP,  // each gets everything, so there is nothing to do on the way down
    } kind;
    int count, own; // this rank sits the stage out if `count` is below 2
    int ranks[RADIX_MAX];
    struct span inbox; // for the others' operands
};

// All ranks have the same number and kinds of stages, which keeps them in step.
struct pipeline {
    struct plan *plan;
    struct span input, output;
    int64_t chunk;
    int64_t held; // roughly how much of each chunk a rank holds after the stages so far
    bool sits_out;
    int count;
    struct allreduce_stage stages[STAGES_MAX];
};

// ---- Choosing the stages

// The ranks that a run of stages works among: those of one host, or the heads of one lane on all hosts.
struct line {
    const struct hosts *hosts;
    int size, own, largest; // `largest` is the size of the longest line that works at the same time
    int host;
    int lane, lanes; // 0 lanes: the ranks of `host`
};

static int line_rank(const struct line *line, int index)
{
    const struct hosts *hosts = line->hosts;
    if (!line->lanes)
        return rank_at(hosts, host_first(hosts, line->host) + index);
    return rank_at(hosts,
                   host_first(hosts, index) + group_start(line->lane, host_size(hosts, index), line->lanes));
}

static const int primes[] = {13, 11, 7, 5, 3, 2};

// The largest number up to `limit` that is a product of radices: 2 and 3, or all `primes` for long vectors.
static int core_size(int64_t limit, int64_t bytes)
{
    for (int size = (int)limit;; size--) {
        int rest = size;
        for (size_t i = 0; i < LENGTH(primes); i++)
            while (rest % primes[i] == 0 && (primes[i] <= 3 || bytes >= LONG_BYTES_MIN))
                rest /= primes[i];
        if (rest == 1)
            return size;
    }
}

static int next_radix(int remaining, int64_t held)
{
    const int *prime = primes;
    while (remaining % *prime != 0)
        prime++;
    return *prime == 2 && remaining % 4 == 0 && held >= LONG_BYTES_MIN ? 4 : *prime;
}

// Divides the line into `core` groups, and adds the stages that fold each into its first rank.
static void add_folds(struct pipeline *pipeline, const struct line *line, int core)
{
    int radix = pipeline->held <= STAR_BYTES_MAX   ? radix_within_host(line->hosts)
                : pipeline->held <= SWAP_BYTES_MAX ? WIDE_RADIX
                                                   : 2;
    int group = group_of(line->own, line->size, core);
    int start = group_start(group, line->size, core), end = group_start(group + 1, line->size, core);
    for (int64_t stride = 1; stride * core < line->largest; stride *= radix) {
        struct allreduce_stage *stage = &pipeline->stages[pipeline->count++];
        *stage = (struct allreduce_stage){.kind = FOLD, .own = (int)((line->own - start) / stride % radix)};
        int64_t member = line->own - stage->own * stride;
        for (; !pipeline->sits_out && stage->count < radix && member < end; member += stride)
            stage->ranks[stage->count++] = line_rank(line, (int)member);
        pipeline->sits_out |= stage->own > 0;
    }
}

// Between two ranks, one SWAP moves no more data than a SPLIT does on its way up and down.
static void add_exchanges(struct pipeline *pipeline, const struct line *line, int core)
{
    int group = group_of(line->own, line->size, core);
    for (int stride = 1, radix = 0; stride < core; stride *= radix) {
        radix = next_radix(core / stride, pipeline->held);
        bool swaps = line->lanes && (pipeline->held * (radix - 1) <= SWAP_BYTES_MAX || 2 * stride == core);
        struct allreduce_stage *stage = &pipeline->stages[pipeline->count++];
        *stage = (struct allreduce_stage){.kind = swaps ? SWAP : SPLIT, .own = group / stride % radix};
        for (; !pipeline->sits_out && stage->count < radix; stage->count++) {
            int partner = group + (stage->count - stage->own) * stride;
            stage->ranks[stage->count] = line_rank(line, group_start(partner, line->size, core));
        }
        if (!swaps)
            pipeline->held /= radix;
    }
}

static void choose_stages(struct pipeline *pipeline, const struct hosts *hosts, int rank)
{
    int64_t bytes = pipeline->input.bytes;
    int64_t chunk = smaller(larger(CHUNK_BYTES_MIN, (int64_t)hosts->size * LANE_BYTES_MIN), CHUNK_BYTES_MAX);
    pipeline->held = pipeline->chunk = smaller(round_up(chunk, pipeline->plan->shape.unit), bytes);

    int host = host_of_rank(hosts, rank), index = position_of(hosts, rank) - host_first(hosts, host);
    int lanes = pipeline->plan->shape.lanes;
    struct line within = {.hosts = hosts,
                          .size = host_size(hosts, host),
                          .own = index,
                          .largest = hosts->largest,
                          .host = host};
    if (!lanes) {
        lanes = core_size(most_lanes(hosts->smallest, pipeline->held), bytes);
        add_folds(pipeline, &within, lanes);
        add_exchanges(pipeline, &within, lanes);
    }

    int core = core_size(hosts->count, pipeline->held);
    struct line among = {.hosts = hosts,
                         .size = hosts->count,
                         .own = host,
                         .largest = hosts->count,
                         .lane = group_of(index, within.size, lanes),
                         .lanes = lanes};
    add_folds(pipeline, &among, core);
    add_exchanges(pipeline, &among, core);
}

// ---- Going through them

// The part of `range` that member `index` holds after the stage.
static struct span share(const struct pipeline *pipeline, const struct allreduce_stage *stage,
                         struct span range, int index)
{
    if (stage->kind != SPLIT)
        return range;
    int64_t unit = pipeline->plan->shape.unit, count = range.bytes / unit;
    int64_t start = index * count / stage->count, end = (index + 1) * count / stage->count;
    return span_part(range, start * unit, (end - start) * unit);
}

static bool is_owner(const struct allreduce_stage *stage, int index)
{
    return stage->kind != FOLD || index == 0;
}

// One chunk at one stage.
struct chunk_at_stage {
    const struct allreduce_stage *stage;
    struct span input, output; // what this rank holds below the stage, and where that ends up
};

static struct chunk_at_stage find_chunk(const struct pipeline *pipeline, int level, int64_t chunk)
{
    struct chunk_at_stage work = {&pipeline->stages[level],
                                  segment_of(pipeline->input, pipeline->chunk, chunk),
                                  segment_of(pipeline->output, pipeline->chunk, chunk)};
    for (const struct allreduce_stage *below = pipeline->stages; below < work.stage; below++)
        if (below->count > 1)
            work.input = work.output = share(pipeline, below, work.output, below->own);
    return work;
}

static struct span operand(const struct pipeline *pipeline, const struct chunk_at_stage *work, int index)
{
    const struct allreduce_stage *stage = work->stage;
    struct span own = share(pipeline, stage, work->input, stage->own);
    if (index == stage->own)
        return own;
    return span_part(stage->inbox, (index - (index > stage->own)) * own.bytes, own.bytes);
}

static void start_up(const struct pipeline *pipeline, const struct chunk_at_stage *work)
{
    const struct allreduce_stage *stage = work->stage;
    for (int i = 1; i < stage->count; i++) {
        int to = (stage->own + i) % stage->count, from = modulo(stage->own - i, stage->count);
        if (is_owner(stage, to))
            plan_send(pipeline->plan, share(pipeline, stage, work->input, to), stage->ranks[to]);
        if (is_owner(stage, stage->own))
            plan_receive(pipeline->plan, operand(pipeline, work, from), stage->ranks[from]);
    }
}

static void finish_up(const struct pipeline *pipeline, const struct chunk_at_stage *work)
{
    const struct allreduce_stage *stage = work->stage;
    struct span operands[RADIX_MAX];
    if (stage->count < 2 || !is_owner(stage, stage->own))
        return;
    for (int i = 0; i < stage->count; i++)
        operands[i] = operand(pipeline, work, i);
    plan_combine(pipeline->plan, share(pipeline, stage, work->output, stage->own), operands, stage->count,
                 stage->own);
}

static void start_down(const struct pipeline *pipeline, const struct chunk_at_stage *work)
{
    const struct allreduce_stage *stage = work->stage;
    for (int i = 1; i < stage->count && stage->kind != SWAP; i++) {
        int to = (stage->own + i) % stage->count, from = modulo(stage->own - i, stage->count);
        if (is_owner(stage, stage->own))
            plan_send(pipeline->plan, share(pipeline, stage, work->output, stage->own), stage->ranks[to]);
        if (is_owner(stage, from))
            plan_receive(pipeline->plan, share(pipeline, stage, work->output, from), stage->ranks[from]);
    }
}

// In each round every chunk that is under way moves by one stage, so hosts and network work at once.
static void run_pipeline(const struct pipeline *pipeline)
{
    int top = pipeline->count;
    int64_t chunks = segment_count(pipeline->input, pipeline->chunk);
    for (int64_t round = 0; round < chunks + 2 * (int64_t)top - 1; round++) {
        int first = (int)larger(0, round - chunks + 1), end = (int)smaller(round + 1, 2 * (int64_t)top);
        for (int phase = first; phase < end; phase++) {
            struct chunk_at_stage work =
                find_chunk(pipeline, phase < top ? phase : 2 * top - 1 - phase, round - phase);
            (phase < top ? start_up : start_down)(pipeline, &work);
        }
        plan_wait(pipeline->plan);
        for (int phase = first; phase < smaller(end, top); phase++) {
            struct chunk_at_stage work = find_chunk(pipeline, phase, round - phase);
            finish_up(pipeline, &work);
        }
    }
}

void plan_allreduce(struct plan *plan, struct span input, struct span output)
{
    const struct hosts *hosts = &plan->hosts;
    struct pipeline pipeline = {.plan = plan, .input = input, .output = output};
    if (hosts->size == 1) {
        plan_copy(plan, output, input);
        return;
    }
    choose_stages(&pipeline, hosts, plan->rank);
    int64_t held = pipeline.chunk / plan->shape.unit; // at most, in elements
    for (struct allreduce_stage *stage = pipeline.stages; stage < pipeline.stages + pipeline.count; stage++) {
        if (stage->count < 2 || !is_owner(stage, stage->own))
            continue;
        if (stage->kind == SPLIT)
            held = (held + stage->count - 1) / stage->count;
        stage->inbox = plan_scratch(plan, (stage->count - 1) * held * plan->shape.unit);
    }
    run_pipeline(&pipeline);
}

void allreduce_by_hosts(struct plan *plan)
{
    plan_allreduce(plan, input_of(plan), whole(plan, REGION_RECEIVE));
}

void allreduce_flat(struct plan *plan)
{
    plan->hosts = hosts_apart(plan->hosts.size);
    allreduce_by_hosts(plan);
}
