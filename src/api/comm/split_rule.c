#include "api/comm/split_rule.h"

#include <string.h>

enum { COLOUR_DIFFERS = 1, KEY_IS_NOT_OLD_RANK = 2, KEY_IS_NOT_NEW_RANK = 4 };

void split_give_clues(struct split_choice choice, uint64_t clues[CLUES])
{
    memset(clues, 0, CLUES * sizeof *clues);
    clues[CLUE_SOME_RANK_IS_OUT] = choice.colour < 0;
    if (choice.colour < 0)
        return;
    clues[CLUE_HIGH_RANK] = (uint64_t)choice.rank;
    clues[CLUE_LOW_RANK] = ~clues[CLUE_HIGH_RANK];
    clues[CLUE_LOW_RANK_ABOVE_0] = choice.rank > 0 ? clues[CLUE_LOW_RANK] : 0;
    clues[CLUE_LOW_RANK_OF_LATER_COLOUR] = choice.colour > 0 ? clues[CLUE_LOW_RANK] : 0;
    clues[CLUE_HIGH_COLOUR] = (uint64_t)choice.colour;
    clues[CLUE_LOW_COLOUR] = ~clues[CLUE_HIGH_COLOUR];
    clues[CLUE_HIGH_KEY] = (uint32_t)choice.key;
    clues[CLUE_LOW_KEY] = ~clues[CLUE_HIGH_KEY];
}

struct split_rule split_guess_rule(const uint64_t clues[CLUES], int size, struct split_choice choice)
{
    struct split_rule rule = {.stride = 1, .count = size, .block = 1, .colours = 1};
    if (!clues[CLUE_LOW_RANK]) {
        rule.count = 0;
        return rule;
    }
    if (clues[CLUE_SOME_RANK_IS_OUT]) {
        rule.first = (int)~clues[CLUE_LOW_RANK];
        if (rule.first == 0 && clues[CLUE_LOW_RANK_ABOVE_0])
            rule.stride = (int)~clues[CLUE_LOW_RANK_ABOVE_0];
        rule.count = ((int)clues[CLUE_HIGH_RANK] - rule.first) / rule.stride + 1;
    }
    if (clues[CLUE_HIGH_COLOUR] != ~clues[CLUE_LOW_COLOUR]) {
        rule.colours = (int)smaller((int64_t)clues[CLUE_HIGH_COLOUR] + 1, size + 1);
        rule.block = (int)larger(1, ((int)~clues[CLUE_LOW_RANK_OF_LATER_COLOUR] - rule.first) / rule.stride);
        rule.turn = choice.colour;
    }
    rule.has_one_key = clues[CLUE_HIGH_KEY] == ~clues[CLUE_LOW_KEY];
    return rule;
}

unsigned split_objections(const struct split_rule *rule, struct split_choice choice)
{
    int distance = choice.rank - rule->first, index = distance / rule->stride, block = index / rule->block;
    bool has_colour = distance >= 0 && distance % rule->stride == 0 && index < rule->count;
    if (has_colour != (choice.colour >= 0) || (has_colour && block % rule->colours != rule->turn))
        return COLOUR_DIFFERS;
    if (!has_colour || rule->has_one_key)
        return 0;
    int new_rank = block / rule->colours * rule->block + index % rule->block;
    return (choice.key != choice.rank ? KEY_IS_NOT_OLD_RANK : 0) |
           (choice.key != new_rank ? KEY_IS_NOT_NEW_RANK : 0);
}

bool split_rule_holds(unsigned objections)
{
    return objections == 0 || objections == KEY_IS_NOT_OLD_RANK || objections == KEY_IS_NOT_NEW_RANK;
}

int split_size(const struct split_rule *rule)
{
    int64_t period = (int64_t)rule->block * rule->colours;
    int64_t in_last_period = rule->count % period - (int64_t)rule->turn * rule->block;
    return (int)(rule->count / period * rule->block + larger(0, smaller(in_last_period, rule->block)));
}

int split_rank_at(const void *rule, int index)
{
    const struct split_rule *by = rule;
    int block = index / by->block * by->colours + by->turn;
    return by->first + (block * by->block + index % by->block) * by->stride;
}
