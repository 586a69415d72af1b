// Works out each program's hosts from its options, the settings and the batch job.
#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/plan/hosts.h"

#include <string.h>

static status add_host(const struct reading *to, const struct host_spec *spec)
{
    const char *at_sign = strrchr(spec->name, '@'), *name = at_sign ? at_sign + 1 : spec->name;
    const struct plan_host *allocated = NULL;
    TRY(allocation_find(name, spec->where, &allocated));
    // The batch system's command knows a host only as the allocation spells it.
    SCOPED char *login =
        format_string("%.*s%s", (int)(name - spec->name), spec->name, allocated ? allocated->name : name);
    TRY(hosts_add(to, login, spec->slots, spec->where));
    struct host_entry *entry = &to->list->entries[to->list->count - 1];
    struct plan_host *host = &to->plan->hosts[entry->host];
    entry->cpus = spec->cpus;
    host->max_slots = (int)smaller(host->max_slots + spec->max_slots, RANKS_MAX);
    return OK;
}

static bool is_excluded(const struct host_specs *exclusions, const char *login)
{
    const char *at_sign = strrchr(login, '@'), *name = at_sign ? at_sign + 1 : login;
    for (int i = 0; i < exclusions->count; i++) {
        const char *excluded = exclusions->items[i].name + 1;
        if (host_names_agree(excluded, name) || (host_is_local(excluded) && host_is_local(name)))
            return true;
    }
    return false;
}

static status add_base_host(const struct reading *to, const struct plan_host *host, struct host_spec spec)
{
    SCOPED char *login = host->user ? format_string("%s@%s", host->user, host->name) : NULL;
    spec.name = login ? login : host->name;
    if (!spec.slots)
        spec.slots = host->slots;
    spec.max_slots = host->max_slots;
    return add_host(to, &spec);
}

// "+n2" is the third host of `base`. "+e" is all of its hosts that are not in use yet, and "+e:3" three of
// them.
static status add_relative(const struct reading *to, const struct host_spec *spec,
                           const struct launch_plan *base, const struct host_specs *exclusions)
{
    int number = 0;
    if (text_is_among(spec->name, "+n*") && text_to_int(spec->name + 2, 0, HOSTS_MAX, &number) &&
        number >= 0 && number < base->host_count)
        return add_base_host(to, &base->hosts[number], *spec);
    if (!text_is_among(spec->name, "+e"))
        return fail(MPI_ERR_ARG, "%s: %.100s is not among the %d hosts of the hostfile or allocation",
                    spec->where, spec->name, base->host_count);
    for (int i = 0; i < base->host_count; i++) {
        const struct plan_host *host = &base->hosts[i];
        if (hosts_find(to->plan, host->name, false) || is_excluded(exclusions, host->name))
            continue;
        TRY(add_base_host(to, host, (struct host_spec){.where = spec->where}));
        if (++number == spec->slots)
            break;
    }
    if (number < spec->slots)
        return fail(MPI_ERR_ARG, "%s: +e:%d asks for more than the %d unused hosts", spec->where, spec->slots,
                    number);
    return OK;
}

// A list that has only exclusions stands for the rest of `base`.
static status add_specs(const struct reading *to, const struct host_specs *specs,
                        const struct launch_plan *base)
{
    SCOPED struct host_spec *room = allocate_zeroed((size_t)specs->count, sizeof *room);
    struct host_specs exclusions = {room, 0};
    for (int i = 0; i < specs->count; i++)
        if (*specs->items[i].name == '^')
            room[exclusions.count++] = specs->items[i];
    if (exclusions.count == specs->count)
        TRY(add_relative(to, &(struct host_spec){.name = "+e", .where = room->where}, base, &exclusions));
    for (const struct host_spec *spec = specs->items; spec < specs->items + specs->count; spec++) {
        if (*spec->name == '+')
            TRY(add_relative(to, spec, base, &exclusions));
        else if (*spec->name != '^' && !is_excluded(&exclusions, spec->name))
            TRY(add_host(to, spec));
    }
    return to->list->count ? OK : fail(MPI_ERR_ARG, "%s: no host is left", specs->items->where);
}

static status add_hosts(const struct reading *to, const char *names, const char *file, const char *base_file);

// Relative names and exclusions refer to the hosts that these options give, or else to the default ones.
static status add_with_base(const struct reading *to, struct host_specs *specs, const char *names,
                            const char *file)
{
    bool needs_base = false, only_excludes = true;
    for (int i = 0; i < specs->count; i++) {
        needs_base |= *specs->items[i].name == '+';
        only_excludes &= *specs->items[i].name == '^';
    }
    static bool is_reading_base;
    struct launch_plan base = {0};
    struct host_list list = {0};
    status result = OK;
    if ((needs_base || only_excludes) && !is_reading_base) {
        is_reading_base = true;
        result = add_hosts(&(struct reading){&base, &list}, names, file, NULL);
        is_reading_base = false;
    }
    if (!result)
        result = add_specs(to, specs, &base);
    for (int i = 0; i < specs->count; i++) {
        free(specs->items[i].name);
        free(specs->items[i].where);
    }
    for (int i = 0; i < base.host_count; i++) {
        free(base.hosts[i].name);
        free(base.hosts[i].user);
    }
    free(base.hosts);
    map_clear(&base.host_numbers);
    free(specs->items);
    free(list.entries);
    return result;
}

// `names` decides the hosts and slots, even if `file` is given too. With neither, the default hosts are
// added.
static status add_hosts(const struct reading *to, const char *names, const char *file, const char *base_file)
{
    const char *where = "--host";
    if (!names && !file) {
        if (scheduler_in_use())
            return allocation_read(to);
        names = *settings.hosts ? settings.hosts : NULL;
        file = *settings.hostfile ? settings.hostfile : NULL;
        where = setting_find("hosts")->source;
    }
    if (!names && !file)
        return hosts_add(to, host_own_name(), 0, "this host's name");
    struct host_specs specs = {0};
    TRY(names ? hostfile_parse_names(&specs, names, where) : hostfile_parse(&specs, file));
    return add_with_base(to, &specs, NULL, names && file ? file : base_file);
}

static bool shares_hosts(const struct app_request *request, const struct app_request *first)
{
    if (request->host_names)
        return false;
    return !request->hostfile ||
           (!first->host_names && first->hostfile && strcmp(request->hostfile, first->hostfile) == 0);
}

static status take_allocated_slots(struct launch_plan *plan)
{
    for (struct plan_host *host = plan->hosts; host < plan->hosts + plan->host_count; host++) {
        const struct plan_host *allocated = NULL;
        if (!host->slots)
            TRY(allocation_find(host->name, "--host", &allocated));
        if (allocated)
            host->slots = allocated->slots;
    }
    return OK;
}

// A program with no hosts of its own has the first program's.
status hosts_choose(struct launch_plan *plan, const char *rankfile)
{
    struct app_request *first = plan->apps[0].request;
    struct reading to = {plan, &first->hosts};
    if (settings.allocation_required && !scheduler_in_use())
        return fail(MPI_ERR_ARG, "%s: mpirun may run only inside a batch job",
                    setting_find("allocation_required")->source);
    struct host_specs ranks = {0};
    if (rankfile)
        TRY(hostfile_parse_ranks(&ranks, rankfile));
    TRY(rankfile ? add_with_base(&to, &ranks, first->host_names, first->hostfile)
                 : add_hosts(&to, first->host_names, first->hostfile, NULL));
    for (const struct plan_app *app = plan->apps + 1; app < plan->apps + plan->app_count; app++) {
        struct app_request *request = app->request;
        if (rankfile || shares_hosts(request, first))
            request->hosts = first->hosts;
        else
            TRY(add_hosts(&(struct reading){plan, &request->hosts}, request->host_names, request->hostfile,
                          first->hostfile));
    }
    return take_allocated_slots(plan);
}
