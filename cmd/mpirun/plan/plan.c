// From the command line, the settings and the batch system to a plan.
#include "base/clock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/plan/options.h"
#include "mpirun/plan/placement.h"
#include "mpirun/words.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static status read_timeout(struct launch_options *options)
{
    const char *text = getenv("MPIEXEC_TIMEOUT");
    if (text && *text && !text_to_int(text, -1, INT32_MAX, &options->timeout_seconds))
        return fail(MPI_ERR_ARG, "MPIEXEC_TIMEOUT: \"%.100s\" is not a whole number of seconds", text);
    options->timeout_seconds = (int)larger(options->timeout_seconds, 0);
    return OK;
}

static const char *source_of(const char *setting)
{
    return setting_find(setting)->source;
}

char *const hydras_hostfile_variables[] = {"HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE", NULL};

// It stands for -f, where nothing else names the hosts.
static void take_hydras_hostfile(const struct command_line *line)
{
    struct app_request *first = line->plan->apps->request;
    char *path = NULL;
    for (char *const *name = hydras_hostfile_variables; *name && (!path || !*path); name++)
        path = getenv(*name);
    if (path && *path && !first->host_names && !first->hostfile && !line->rankfile && !scheduler_in_use() &&
        !*settings.hostfile) {
        first->hostfile = path;
        line->plan->placement.whole_entries = true;
    }
}

static status complete_placement(struct command_line *line)
{
    struct placement *placement = &line->plan->placement;
    bool mapping_is_open = !line->mapping_given && !placement->per_host;
    if (*settings.map_by && mapping_is_open)
        TRY(placement_parse_mapping(placement, settings.map_by, &line->rankfile, source_of("map_by")));
    if (*settings.rank_by && !line->ranking_given)
        TRY(placement_parse_ranking(placement, settings.rank_by, source_of("rank_by")));
    if (*settings.bind_to && !line->binding_given)
        TRY(placement_parse_binding(placement, settings.bind_to, source_of("bind_to")));
    placement->hwthreads_are_cpus |= settings.hwthreads_as_cpus;
    placement->sequential |=
        mapping_is_open && settings.rmaps.count == 1 && name_list_includes(&settings.rmaps, "seq");

    // Beside one of Open MPI's ways to choose hosts, Hydra's options only name them.
    if (line->rankfile || placement->map_by == LEVEL_NODE || placement->span || placement->per_object)
        placement->whole_entries = false;
    placement->sequential |= line->rankfile || placement->whole_entries;
    placement_complete(placement);
    return OK;
}

static void complete_options(struct plan *plan)
{
    struct launch_options *options = &plan->options;
    options->display_map |= settings.explain || options->dry_run;
    options->report_bindings |= settings.report_bindings || plan->placement.describe || options->display_map;
    plan->placement.describe = options->report_bindings;
}

// "+n2" counts among the hosts that would have been used otherwise.
static bool is_relative(const struct app_request *request)
{
    return request->host_names && strchr(request->host_names, '+');
}

static status read_default_hosts(struct plan *plan, struct host_list *list)
{
    TRY(hosts_read_allocation(plan, list));
    if (list->count == 0 && *settings.hostfile)
        TRY(hosts_read_file(plan, list, settings.hostfile));
    if (list->count == 0)
        hosts_add_local(plan, list);
    return OK;
}

// A list of names is used as it stands, with its own slots, also beside a hostfile.
static status read_own_hosts(struct plan *plan, struct app_request *request)
{
    if (!request->host_names)
        return hosts_read_file(plan, &request->hosts, request->hostfile);
    if (is_relative(request) && plan->host_count == 0) {
        struct host_list known = {0};
        TRY(request->hostfile ? hosts_read_file(plan, &known, request->hostfile)
                              : read_default_hosts(plan, &known));
        free(known.entries);
    }
    return hosts_read_names(plan, &request->hosts, request->host_names);
}

static bool shares_hosts(const struct app_request *request, const struct app_request *earlier)
{
    if (request->host_names)
        return false;
    if (!request->hostfile)
        return true;
    return !earlier->host_names && earlier->hostfile && strcmp(request->hostfile, earlier->hostfile) == 0;
}

// A program with no hosts of its own has the first program's.
static status read_hosts(struct plan *plan, const char *rankfile)
{
    struct app_request *first = plan->apps[0].request;
    plan->scheduler = scheduler_in_use();
    if (first->host_names || first->hostfile)
        TRY(read_own_hosts(plan, first));
    else if (!rankfile || plan->scheduler)
        TRY(read_default_hosts(plan, &first->hosts));
    if (rankfile) {
        first->hosts.count = 0;
        TRY(hosts_read_rankfile(plan, &first->hosts, rankfile));
    }
    for (const struct plan_app *app = plan->apps + 1; app < plan->apps + plan->app_count; app++) {
        if (rankfile || shares_hosts(app->request, first))
            app->request->hosts = first->hosts;
        else
            TRY(read_own_hosts(plan, app->request));
    }
    return OK;
}

static status complete_folders(struct plan_app *app, const struct command_line *line)
{
    if (!app->search_path)
        app->search_path = line->search_path;
    if (!app->directory)
        app->directory = line->directory;
    app->directory_was_given = app->directory != NULL;
    if (app->directory && *app->directory == '/')
        return OK;
    SCOPED char *current = get_current_dir_name();
    if (!current)
        return fail(MPI_ERR_IO, "cannot find the current directory: %s", strerror(errno));
    app->directory =
        app->directory ? format_string("%s/%s", current, app->directory) : duplicate_string(current);
    return OK;
}

static status complete_apps(struct command_line *line)
{
    SCOPED_STRINGS listed = text_split(settings.environment, ";");
    SCOPED_STRINGS from_setting = {0};
    for (int i = 0; i < listed.count; i++)
        TRY(options_add_variable(&from_setting, listed.items[i], source_of("environment")));
    SCOPED_STRINGS resolved = settings_export();

    for (struct plan_app *app = line->plan->apps; app < line->plan->apps + line->plan->app_count; app++) {
        struct strings environment = {0};
        environment_put_all(&environment, from_setting.items);
        environment_put_all(&environment, line->job_variables.items);
        environment_put_all(&environment, app->environment);
        environment_put_all(&environment, resolved.items);
        free(app->environment);
        app->environment = environment.items;
        TRY(complete_folders(app, line));
    }
    return OK;
}

status plan_read(struct plan *plan, char **argv)
{
    // Its strings stay in use for as long as the plan does.
    static struct command_line line;
    line = (struct command_line){.plan = plan};
    *plan = (struct plan){.began = clock_now(), .options.inherit_environment = true};
    TRY(settings_load_afresh());
    TRY(read_timeout(&plan->options));
    TRY(options_parse(&line, argv + 1));
    take_hydras_hostfile(&line);
    TRY(complete_placement(&line));
    complete_options(plan);
    TRY(read_hosts(plan, line.rankfile));
    TRY(complete_apps(&line));
    plan->needs_shapes = !plan->options.dry_run && plan_depends_on_other_hosts(plan);
    return OK;
}
