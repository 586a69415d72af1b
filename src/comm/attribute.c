#include "comm/attribute.h"

#include "base/memory.h"
#include "comm/errhandler.h"

// Lists run from the newest to the oldest. A callback may change its list, so no link is kept across one.
struct attribute {
    struct attribute *next;
    struct keyval *keyval;
    struct attribute_value value;
    bool leaving; // its delete callback is running
};

#define BUILTIN(key, kind) [key] = {PREDEFINED_OBJECT(OBJECT_KEYVAL, key), .target = (kind)}
struct keyval builtin_keyvals[KEYVAL_COUNT_ALL] = {
    BUILTIN(KEYVAL_TAG_UB, OBJECT_COMM),
    BUILTIN(KEYVAL_IO, OBJECT_COMM),
    BUILTIN(KEYVAL_HOST, OBJECT_COMM),
    BUILTIN(KEYVAL_WTIME_IS_GLOBAL, OBJECT_COMM),
    BUILTIN(KEYVAL_APPNUM, OBJECT_COMM),
    BUILTIN(KEYVAL_LASTUSEDCODE, OBJECT_COMM),
    BUILTIN(KEYVAL_UNIVERSE_SIZE, OBJECT_COMM),
    BUILTIN(KEYVAL_WIN_BASE, OBJECT_WINDOW),
    BUILTIN(KEYVAL_WIN_DISP_UNIT, OBJECT_WINDOW),
    BUILTIN(KEYVAL_WIN_SIZE, OBJECT_WINDOW),
    BUILTIN(KEYVAL_WIN_CREATE_FLAVOR, OBJECT_WINDOW),
    BUILTIN(KEYVAL_WIN_MODEL, OBJECT_WINDOW),
    BUILTIN(KEYVAL_FT, OBJECT_COMM), // Open MPI's
};

static status check_key(const struct keyval *keyval, enum object_kind kind)
{
    if (!keyval)
        return fail(MPI_ERR_KEYVAL, "the key is MPI_KEYVAL_INVALID");
    if (keyval->target != kind)
        return fail(MPI_ERR_KEYVAL, "the key is for %s, not for %s", kind_plural(keyval->target),
                    kind_plural(kind));
    return OK;
}

status keyval_check_own(const struct keyval *keyval, enum object_kind kind)
{
    TRY(check_key(keyval, kind));
    if (object_is_predefined(&keyval->object))
        return fail(MPI_ERR_KEYVAL, "a predefined attribute can only be read");
    return OK;
}

static struct attribute *find(const struct attribute *list, const struct keyval *keyval)
{
    while (list && list->keyval != keyval)
        list = list->next;
    return (struct attribute *)list;
}

static void add(struct attribute **list, struct keyval *keyval, struct attribute_value value)
{
    object_add_handle(&keyval->object);
    *list = duplicate(&(struct attribute){*list, keyval, value, false}, sizeof **list);
}

static void discard(struct attribute **list, struct attribute *attribute)
{
    while (*list != attribute)
        list = &(*list)->next;
    *list = attribute->next;
    object_drop_handle(&attribute->keyval->object);
    free(attribute);
}

static status take_off(struct object *owner, struct attribute **list, struct attribute *attribute)
{
    if (!attribute || attribute->leaving)
        return OK;
    struct keyval *keyval = attribute->keyval;
    if (keyval->delete.invoke) {
        attribute->leaving = true;
        status result = keyval->delete.invoke(keyval->delete.function, owner, keyval, keyval->extra_state,
                                              &attribute->value);
        attribute->leaving = false;
        if (result)
            return fail(status_code(result), "an attribute's delete callback failed");
    }
    discard(list, attribute);
    return OK;
}

status attribute_set(struct object *owner, struct attribute **list, struct keyval *keyval,
                     struct attribute_value value)
{
    TRY(keyval_check_own(keyval, owner->kind));
    object_retain(&keyval->object);
    status result = take_off(owner, list, find(*list, keyval));
    if (!result)
        add(list, keyval, value);
    object_release(&keyval->object);
    return result;
}

status attribute_get(const struct object *owner, const struct attribute *list, const struct keyval *keyval,
                     const struct attribute_value **value, bool *found)
{
    TRY(check_key(keyval, owner->kind));
    const struct attribute *attribute = find(list, keyval);
    *found = attribute != NULL;
    if (attribute)
        *value = &attribute->value;
    return OK;
}

status attribute_delete(struct object *owner, struct attribute **list, struct keyval *keyval)
{
    TRY(keyval_check_own(keyval, owner->kind));
    return take_off(owner, list, find(*list, keyval));
}

void attribute_set_builtin(struct attribute **list, enum builtin_keyval key, struct attribute_value value)
{
    add(list, &builtin_keyvals[key], value);
}

static status copy_one(struct object *owner, const struct attribute *attribute, struct attribute **copies)
{
    if (!attribute || !attribute->keyval->copy.invoke)
        return OK;
    struct keyval *keyval = attribute->keyval;
    struct attribute_value value = attribute->value, copy = value;
    bool keep = false;
    status result =
        keyval->copy.invoke(keyval->copy.function, owner, keyval, keyval->extra_state, &value, &copy, &keep);
    if (result)
        return fail(status_code(result), "an attribute's copy callback failed");
    if (keep)
        add(copies, keyval, copy);
    return OK;
}

status attributes_copy(struct object *owner, struct attribute *const *list, struct attribute **copies)
{
    struct attribute *oldest_first = NULL;
    for (const struct attribute *attribute = *list; attribute; attribute = attribute->next)
        add(&oldest_first, attribute->keyval, attribute->value);
    status result = OK;
    for (const struct attribute *next = oldest_first; next && !result; next = next->next)
        result = copy_one(owner, find(*list, next->keyval), copies);
    attributes_discard(&oldest_first);
    return result;
}

bool attributes_have_deleters(const struct attribute *list)
{
    while (list && !list->keyval->delete.invoke)
        list = list->next;
    return list;
}

status attributes_delete_all(struct object *owner, struct attribute **list)
{
    while (*list) {
        if ((*list)->leaving)
            return fail(MPI_ERR_OTHER,
                        "an attribute's delete callback is freeing the attribute's own object");
        TRY(take_off(owner, list, *list));
    }
    return OK;
}

void attributes_discard(struct attribute **list)
{
    while (*list)
        discard(list, *list);
}
