// From the command line, the settings and the batch system to a plan.
#include "base/clock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/plan/option.h"
#include "mpirun/plan/placement.h"
#include "mpirun/words.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static const char *source_of(const char *setting)
{
    return setting_find(setting)->source;
}

char *const hydras_hostfile_variables[] = {"HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE", NULL};

// Hydra's variable acts like -f, where nothing else names the hosts.
static void take_hydras_hostfile(const struct command_line *line)
{
    struct app_request *first = line->plan->apps->request;
    char *path = NULL;
    for (char *const *name = hydras_hostfile_variables; *name && (!path || !*path); name++)
        path = getenv(*name);
    if (path && *path && !first->host_names && !first->hostfile && !line->rankfile && !scheduler_in_use() &&
        !*settings.hostfile && !*settings.hosts) {
        first->hostfile = path;
        line->plan->placement.whole_entries = true;
    }
}

// A setting is the default for its option, unless the site has fixed it. `option` is NULL if the user did not
// give the option.
static bool setting_applies(const char *name, const char *option)
{
    const struct setting *setting = setting_find(name);
    if (setting->is_fixed && option)
        setting_warn_of_override(setting, option);
    return setting->source && *setting->text && (!option || setting->is_fixed);
}

static status take_mapping_settings(struct command_line *line)
{
    struct placement *placement = &line->plan->placement;
    const char *given = line->mapping_given ? "--map-by" : placement->per_host ? "-N" : NULL;
    if (line->rankfile)
        given = "--rankfile";
    if (setting_applies("map_by", given)) {
        placement->map_by = placement->per_object = 0;
        placement->sequential = placement->span = false;
        line->rankfile = NULL;
        struct placement typed = *placement;
        TRY(placement_parse_mapping(placement, settings.map_by, &line->rankfile, source_of("map_by")));
        if (typed.cpus_per_rank && !setting_find("map_by")->is_fixed)
            placement->cpus_per_rank = typed.cpus_per_rank;
        if (typed.oversubscription && !setting_find("map_by")->is_fixed)
            placement->oversubscription = typed.oversubscription;
    }
    placement->sequential |=
        !given && settings.rmaps.count == 1 && name_list_includes(&settings.rmaps, "seq");
    if (setting_applies("ranks_per_host", placement->per_host || placement->per_object ? given : NULL))
        placement->per_host = (int32_t)settings.ranks_per_host;
    if (setting_applies("cpus_per_rank", placement->cpus_per_rank ? "PE=N" : NULL))
        placement->cpus_per_rank = (int32_t)settings.cpus_per_rank;
    int32_t oversubscription = settings.oversubscribe ? OVERSUBSCRIBE_YES : OVERSUBSCRIBE_NO;
    if (placement->oversubscription != oversubscription &&
        setting_applies("oversubscribe", placement->oversubscription ? "--oversubscribe" : NULL))
        placement->oversubscription = oversubscription;
    placement->no_local |= settings.no_local;
    if (setting_applies("rank_by", line->ranking_given ? "--rank-by" : NULL))
        TRY(placement_parse_ranking(placement, settings.rank_by, source_of("rank_by")));
    if (setting_applies("bind_to", line->binding_given ? "--bind-to" : NULL))
        TRY(placement_parse_binding(placement, settings.bind_to, source_of("bind_to")));
    return OK;
}

static status complete_placement(struct command_line *line)
{
    struct placement *placement = &line->plan->placement;
    if (!line->is_subjob)
        TRY(take_mapping_settings(line));
    if (setting_applies("cpu_list", *placement->cpu_list ? "--cpu-set" : NULL))
        TRY(placement_parse_cpu_list(placement, settings.cpu_list, source_of("cpu_list")));
    placement->hwthreads_are_cpus |= settings.hwthreads_as_cpus;

    // With one of Open MPI's mapping policies, Hydra's options only name the hosts.
    if (line->rankfile || placement->map_by == LEVEL_NODE || placement->span || placement->per_object)
        placement->whole_entries = false;
    placement->sequential |= line->rankfile || placement->whole_entries;
    placement_complete(placement);
    return OK;
}

static status take_output_settings(struct launch_options *options)
{
    options->tag_output |= settings.tag_output;
    options->timestamp_output |= settings.timestamp_output;
    options->merge_stderr |= settings.merge_stderr;
    TRY(keywords_apply(options, settings.output, source_of("output"), true));
    TRY(keywords_apply(options, settings.display, source_of("display"), true));
    return keywords_apply(options, settings.runtime_options, source_of("runtime_options"), true);
}

static status complete_options(struct command_line *line)
{
    struct launch_plan *plan = line->plan;
    struct launch_options *options = &plan->options;
    if (!line->is_subjob)
        TRY(take_output_settings(options));
    if (options->timeout_seconds < 0 || setting_find("timeout")->is_fixed)
        options->timeout_seconds = (int)settings.timeout;
    options->display_map |= settings.explain || options->dry_run;
    options->report_bindings |= settings.report_bindings || plan->placement.describe || options->display_map;
    plan->placement.describe = options->report_bindings;
    return OK;
}

static status complete_hosts(struct command_line *line)
{
    struct launch_plan *plan = line->plan;
    enum scheduler scheduler = scheduler_in_use();
    plan->scheduler = scheduler_may_launch(scheduler) ? scheduler : SCHEDULER_NONE;
    TRY(hosts_choose(plan, line->rankfile));
    int slots = 0;
    if (*settings.default_slots)
        TRY(placement_parse_slots(settings.default_slots, &slots, &plan->slot_level,
                                  source_of("default_slots")));
    for (struct plan_host *host = plan->hosts; host < plan->hosts + plan->host_count; host++) {
        if (!host->slots || (settings.ignore_slots && !line->is_subjob))
            host->slots = slots;
        if (settings.launch_own_host && scheduler && !plan->placement.no_local)
            host->is_local = false;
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
    SCOPED_STRINGS listed = text_split(settings.environment, settings.environment_separator);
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

status plan_read(struct launch_plan *plan, char **argv)
{
    // `line` is static because the plan points to its strings.
    static struct command_line line;
    line = (struct command_line){.plan = plan};
    *plan = (struct launch_plan){.began = clock_now(),
                                 .options = {.inherit_environment = true, .timeout_seconds = -1}};
    settings_defer();
    TRY(options_parse(&line, argv + 1));
    TRY(settings_load_for_command(line.is_subjob));
    if (!line.is_subjob)
        TRY(settings_check_refusals());
    take_hydras_hostfile(&line);
    TRY(complete_placement(&line));
    TRY(complete_options(&line));
    TRY(complete_hosts(&line));
    TRY(complete_apps(&line));
    plan->needs_shapes = !plan->options.dry_run && plan_depends_on_other_hosts(plan);
    return OK;
}
