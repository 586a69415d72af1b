// A split by rule gives the groups that sorting by colour and key would, or else is refused.
#include "api/comm/split_rule.h"
#include "random.h"

#include <assert.h>

enum { SIZE_LIMIT = 100, ROUNDS = 20000, NONE = -32766 };

static struct split_choice choices[SIZE_LIMIT];

static int place_by_sorting(int size, struct split_choice own, int *members)
{
    int place = 0;
    *members = 0;
    for (const struct split_choice *other = choices; other < choices + size; other++) {
        if (other->colour != own.colour)
            continue;
        ++*members;
        place += other->key < own.key || (other->key == own.key && other->rank < own.rank);
    }
    return place;
}

static bool splits_by_rule(int size)
{
    uint64_t clues[CLUES] = {0}, own[CLUES];
    for (int rank = 0; rank < size; rank++) {
        split_give_clues(choices[rank], own);
        for (int i = 0; i < CLUES; i++)
            clues[i] = own[i] > clues[i] ? own[i] : clues[i];
    }
    unsigned objections = 0;
    for (int rank = 0; rank < size; rank++) {
        struct split_rule rule = split_guess_rule(clues, size, choices[rank]);
        objections |= split_objections(&rule, choices[rank]);
    }
    for (int rank = 0, members; split_rule_holds(objections) && rank < size; rank++) {
        struct split_rule rule = split_guess_rule(clues, size, choices[rank]);
        int place = place_by_sorting(size, choices[rank], &members);
        assert(choices[rank].colour < 0 ||
               (split_size(&rule) == members && split_rank_at(&rule, place) == rank));
    }
    return split_rule_holds(objections);
}

static struct split_choice usual_choice(int style, int rank, int k)
{
    switch (style) {
    case 0: return (struct split_choice){rank, rank / k, rank};
    case 1: return (struct split_choice){rank, rank / k, rank % k};
    case 2: return (struct split_choice){rank, rank % k, rank / k};
    case 3: return (struct split_choice){rank, rank / k % 3, -5};
    case 4: return (struct split_choice){rank, rank % k ? NONE : 7, 0};
    case 5: return (struct split_choice){rank, rank < k ? NONE : INT32_MAX, rank};
    default: return (struct split_choice){rank, rank < k ? rank % 2 : NONE, rank};
    }
}

int main(void)
{
    static const int odd_values[] = {NONE, 0, 1, 2, 5, INT32_MAX};
    int refused = 0;
    for (int round = 0; round < ROUNDS; round++) {
        int size = 1 + (int)below(round % 8 ? 12 : SIZE_LIMIT), k = 1 + (int)below(12), style = (int)below(7);
        for (int rank = 0; rank < size; rank++)
            choices[rank] = usual_choice(style, rank, k);
        assert(splits_by_rule(size));
        struct split_choice *odd = &choices[below((size_t)size)];
        *(below(2) ? &odd->colour : &odd->key) = odd_values[below(LENGTH(odd_values))];
        refused += !splits_by_rule(size);
    }
    assert(refused > ROUNDS / 4);
    return 0;
}
