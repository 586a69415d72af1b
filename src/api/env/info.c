#include "comm/info.h"
#include "api/calls.h"
#include "api/strings.h"

// The binding lets MPI_INFO_NULL through, as most calls take it for "no hints".
static status check_info(const struct info *info)
{
    return info ? OK : fail(MPI_ERR_INFO, "the info object is MPI_INFO_NULL");
}

static status check_key(const struct info *info, const char *key)
{
    TRY(check_info(info));
    if (!*key || strlen(key) > MPI_MAX_INFO_KEY)
        return fail(MPI_ERR_INFO_KEY, "the key has %zu characters, and should have 1 to %d", strlen(key),
                    MPI_MAX_INFO_KEY);
    return OK;
}

status api_info_create(struct info **info)
{
    *info = info_new();
    return OK;
}

status api_info_dup(struct info *info, struct info **newinfo)
{
    TRY(check_info(info));
    *newinfo = info_duplicate(info);
    return OK;
}

status api_info_free(struct info **info)
{
    TRY(check_info(*info));
    if (*info == &info_env)
        return fail(MPI_ERR_INFO, "MPI_INFO_ENV cannot be freed");
    info_free(*info);
    *info = NULL;
    return OK;
}

status api_info_set(struct info *info, const char *key, const char *value)
{
    TRY(check_key(info, key));
    if (strlen(value) > MPI_MAX_INFO_VAL)
        return fail(MPI_ERR_INFO_VALUE, "the value of '%s' has %zu characters, and the limit is %d", key,
                    strlen(value), MPI_MAX_INFO_VAL);
    info_set(info, key, value);
    return OK;
}

status api_info_delete(struct info *info, const char *key)
{
    TRY(check_key(info, key));
    return info_delete(info, key) ? OK : fail(MPI_ERR_INFO_NOKEY, "the info object has no key '%s'", key);
}

static status look_up(const struct info *info, const char *key, const char **value, bool *found)
{
    TRY(check_key(info, key));
    *value = info_get(info, key);
    *found = *value != NULL;
    return OK;
}

status api_info_get(struct info *info, const char *key, int valuelen, char *value, bool *flag)
{
    const char *stored = NULL;
    if (valuelen < 0)
        return fail(MPI_ERR_ARG, "the length is negative (%d)", valuelen);
    if (!value)
        return fail(MPI_ERR_ARG, "the buffer for the value is NULL");
    TRY(look_up(info, key, &stored, flag));
    if (stored)
        give_string(stored, value, (size_t)valuelen + 1);
    return OK;
}

status api_info_get_string(struct info *info, const char *key, int *buflen, char *value, bool *flag)
{
    const char *stored = NULL;
    TRY(look_up(info, key, &stored, flag));
    return stored ? give_sized_string(stored, value, buflen) : OK;
}

status api_info_get_valuelen(struct info *info, const char *key, int *valuelen, bool *flag)
{
    const char *stored = NULL;
    TRY(look_up(info, key, &stored, flag));
    if (stored)
        *valuelen = (int)strlen(stored);
    return OK;
}

status api_info_get_nkeys(struct info *info, int *nkeys)
{
    TRY(check_info(info));
    *nkeys = info->count;
    return OK;
}

status api_info_get_nthkey(struct info *info, int n, char *key)
{
    TRY(check_info(info));
    if (n < 0 || n >= info->count)
        return fail(MPI_ERR_ARG, "there is no key %d in an info object of %d keys", n, info->count);
    give_string(info->entries[n].key, key, MPI_MAX_INFO_KEY);
    return OK;
}
