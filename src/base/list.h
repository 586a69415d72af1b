// A circular, doubly linked list whose links live inside its items.
#pragma once

#include "base/compiler.h"

struct list {
    struct list *next, *previous;
};

#define EMPTY_LIST(name)                                                                                     \
    {                                                                                                        \
        &(name), &(name)                                                                                     \
    }

// NOLINTBEGIN(bugprone-macro-parentheses): `link` is declared here
#define list_each(link, head) for (struct list *link = (head)->next; link != (head); link = link->next)

// The body may remove `link`.
#define list_each_safely(link, head)                                                                         \
    for (struct list *link = (head)->next, *after_ = link->next; link != (head);                             \
         link = after_, after_ = link->next)
// NOLINTEND(bugprone-macro-parentheses)

static inline void list_init(struct list *list)
{
    list->next = list->previous = list;
}

static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_append(struct list *list, struct list *link)
{
    link->next = list;
    link->previous = list->previous;
    list->previous->next = link;
    list->previous = link;
}

static inline void list_remove(struct list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
}
