#include "mpirun/plan/options.h"

#include "base/memory.h"
#include "base/parameters.h"
#include "base/settings.h"
#include "mpirun/plan/option.h"
#include "mpirun/plan/placement.h"
#include "mpirun/plan/ranges.h"
#include "mpirun/words.h"

#include <string.h>
#include <unistd.h>

static const char help[] =
    "Usage: mpirun [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM ...]\n"
    "Runs an MPI job. Open MPI's and MPICH's options work, with one dash or two.\n"
    "\n"
    "  -n N                   how many ranks; by default one for each slot\n"
    "  -N N                   how many ranks on each host\n"
    "  -H HOST[:SLOTS],...    the hosts; by default the batch job's, or this one\n"
    "  --hostfile FILE        the hosts, one a line: HOST, HOST slots=N or HOST:N\n"
    "  --map-by WHAT          slot, node, package, numa, l3cache, core, hwthread or\n"
    "                         ppr:N:WHAT; add :PE=N for N cores each, or :SPAN\n"
    "  --bind-to WHAT         none, core, ...; by default the cores are shared out\n"
    "  -x NAME[=VALUE]        set a variable; ranks get mpirun's environment anyway\n"
    "  --mca NAME VALUE       change a setting; `dunlin info` lists them\n"
    "  --tag-output           start each line of output with its rank\n"
    "  --output-filename DIR  keep each rank's output in files\n"
    "  --timeout SECONDS      end the job after this long\n"
    "  --on-deadlock wait     keep a deadlocked job for a debugger\n"
    "  --with-ft ulfm         go on when ranks or hosts fail\n"
    "  --check                look for mistakes in the program's use of MPI\n"
    "  --record FILE          record the run's matches and tests, for --replay FILE\n"
    "  --profile FILE.html    write a page that shows where the time went\n"
    "  --trace FILE.json      write a timeline of the MPI calls, for Perfetto\n"
    "  --explain              print the map, the bindings and the choice of transport\n"
    "\n"
    "`man mpirun` has the rest.\n";

static status print_help(const struct option_use *use UNUSED)
{
    fputs(help, stdout);
    exit(0);
}

static status print_version(const struct option_use *use UNUSED)
{
    puts("mpirun (Dunlin) " DUNLIN_VERSION ", compatible with Open MPI " COMPATIBLE_OPENMPI_VERSION);
    exit(0);
}

static void *field_of(const struct option_use *use)
{
    return (char *)use->plan + use->option->field;
}

static status set_true(const struct option_use *use)
{
    *(bool *)field_of(use) = true;
    return OK;
}

static status set_false(const struct option_use *use)
{
    *(bool *)field_of(use) = false;
    return OK;
}

static status set_text(const struct option_use *use)
{
    if (!*use->values[0])
        return fail(MPI_ERR_ARG, "%s needs a value", use->name);
    *(char **)field_of(use) = use->values[0];
    return OK;
}

static status set_count(const struct option_use *use)
{
    return parse_count(use->values[0], 1, field_of(use), "ranks", use->name);
}

static status set_timeout(const struct option_use *use)
{
    return text_parse_int(use->values[0], 0, INT32_MAX, &use->plan->options.timeout_seconds, use->name);
}

static status set_setting(const struct option_use *use)
{
    return settings_set(use->option->text, use->option->value_count ? use->values[0] : "1", use->name);
}

static status set_file_setting(const struct option_use *use)
{
    return *use->values[0] ? set_setting(use) : fail(MPI_ERR_ARG, "%s needs a value", use->name);
}

static status set_seed(const struct option_use *use)
{
    TRY(text_parse_int(use->values[0], 1, INT32_MAX, &(int){0}, use->name));
    return set_setting(use);
}

static status set_named_setting(const struct option_use *use)
{
    return settings_set(use->values[0], use->values[1], use->name);
}

static status set_rank_count(const struct option_use *use)
{
    return parse_count(use->values[0], 0, &use->app->request->rank_count, "ranks", use->name);
}

static status add_host_names(const struct option_use *use)
{
    struct app_request *request = use->app->request;
    SCOPED char *earlier = request->host_names;
    request->host_names = format_string("%s,%s", earlier ? earlier : "", use->values[0]);
    return OK;
}

static status set_hostfile(const struct option_use *use)
{
    if (use->app->request->hostfile)
        return fail(MPI_ERR_ARG, "%s: a program has one hostfile at most", use->name);
    use->app->request->hostfile = use->values[0];
    return OK;
}

// Hydra goes down the hosts as they are written, filling each entry, and then starts again.
static status add_hydras_host_names(const struct option_use *use)
{
    use->plan->placement.whole_entries = true;
    return add_host_names(use);
}

static status add_host_ranges(const struct option_use *use)
{
    SCOPED_STRINGS names = {0};
    if (!ranges_expand(&names, use->values[0]))
        return fail(MPI_ERR_ARG, "%s: expected hosts such as a,n[01-04,07]", use->name);
    SCOPED char *list = words_join(&names, ',');
    struct option_use expanded = *use;
    expanded.values = &list;
    return add_hydras_host_names(&expanded);
}

static status set_hydras_hostfile(const struct option_use *use)
{
    use->plan->placement.whole_entries = true;
    return set_hostfile(use);
}

static status set_ranks_per_turn(const struct option_use *use)
{
    struct placement *placement = &use->plan->placement;
    placement->whole_entries = true;
    return parse_count(use->option->value_count ? use->values[0] : "1", 1, &placement->per_host, "ranks",
                       use->name);
}

static status set_universe_size(const struct option_use *use)
{
    return text_is_among(use->values[0], "system infinite") ? OK : set_count(use);
}

static status set_rankfile(const struct option_use *use)
{
    use->line->rankfile = use->values[0];
    return OK;
}

static status set_program_file(const struct option_use *use)
{
    if (use->line->program_file || use->line->program_words.items)
        return fail(MPI_ERR_ARG, "%s may be given only once", use->name);
    use->line->program_file = use->values[0];
    return OK;
}

static status set_settings_files(const struct option_use *use)
{
    use->line->settings_files = use->values[0];
    return OK;
}

// An option's value, or what an older option stands for, such as "ppr:2:package" for --npersocket 2.
static char *policy_of(const struct option_use *use)
{
    return parameter_expand(use->option->text ? use->option->text : "#", use->values[0]);
}

static status set_mapping(const struct option_use *use)
{
    SCOPED char *policy = policy_of(use);
    use->line->mapping_given |= *policy != ':';
    return placement_parse_mapping(&use->plan->placement, policy, &use->line->rankfile, use->name);
}

static status set_ranking(const struct option_use *use)
{
    use->line->ranking_given = true;
    return placement_parse_ranking(&use->plan->placement, use->values[0], use->name);
}

static status set_binding(const struct option_use *use)
{
    SCOPED char *policy = policy_of(use);
    use->line->binding_given = true;
    return placement_parse_binding(&use->plan->placement, policy, use->name);
}

static status set_pinning(const struct option_use *use)
{
    use->line->binding_given = true;
    return placement_parse_pinning(&use->plan->placement, use->values[0], use->name);
}

static status set_cpu_list(const struct option_use *use)
{
    return placement_parse_cpu_list(&use->plan->placement, use->values[0], use->name);
}

status options_add_variable(struct strings *variables, const char *text, const char *where)
{
    size_t length = strcspn(text, "=");
    if (length == 0)
        return fail(MPI_ERR_ARG, "%s: \"%.100s\" names no variable", where, text);
    if (text[length]) {
        strings_add(variables, duplicate_string(text));
        return settings_set_variable(text);
    }
    bool is_prefix = text[length - 1] == '*', found = is_prefix;
    for (char **entry = environ; *entry; entry++) {
        if (strncmp(*entry, text, length - is_prefix) == 0 && (is_prefix || (*entry)[length] == '=')) {
            strings_add(variables, duplicate_string(*entry));
            found = true;
        }
    }
    if (!found)
        fprintf(stderr, "dunlin: warning: %s: the variable %s is not set\n", where, text);
    return OK;
}

// Hydra's options that start with g apply to the whole job, as does Open MPI's -x before the first program.
static struct strings *variables_of(const struct option_use *use)
{
    const char *names = use->option->names;
    bool for_job = *names == 'g' || (*names == 'x' && use->plan->app_count == 1);
    return for_job ? &use->line->job_variables : &use->line->app_variables;
}

static status add_variable(const struct option_use *use)
{
    return options_add_variable(variables_of(use), use->values[0], use->name);
}

static status add_variable_with_value(const struct option_use *use)
{
    if (strchr(use->values[0], '='))
        return add_variable(use);
    SCOPED char *entry = format_string("%s=%s", use->values[0], use->values[1]);
    return options_add_variable(variables_of(use), entry, use->name);
}

static status keep_only_variables(const struct option_use *use)
{
    use->plan->options.inherit_environment = false;
    SCOPED_STRINGS names = text_split(use->values[0], ",");
    for (int i = 0; i < names.count; i++)
        TRY(options_add_variable(variables_of(use), names.items[i], use->name));
    return OK;
}

static status set_directory(const struct option_use *use)
{
    use->app->directory = use->values[0];
    return OK;
}

static status set_search_path(const struct option_use *use)
{
    use->app->search_path = use->values[0];
    return OK;
}

static status set_jobs_directory(const struct option_use *use)
{
    use->line->directory = use->values[0];
    return OK;
}

static status set_jobs_search_path(const struct option_use *use)
{
    use->line->search_path = use->values[0];
    return OK;
}

static status label_lines(const struct option_use *use)
{
    use->plan->options.line_pattern = "[%r] ";
    return OK;
}

static status set_stdin(const struct option_use *use)
{
    int *rank = &use->plan->options.stdin_rank;
    if (!text_is_among(use->values[0], "all none"))
        return text_parse_int(use->values[0], 0, RANKS_MAX, rank, use->name);
    *rank = text_is_among(use->values[0], "all") ? STDIN_TO_ALL : STDIN_TO_NONE;
    return OK;
}

// A batch system needs no naming, since mpirun finds it from the environment.
static status set_launcher(const struct option_use *use)
{
    if (!text_is_among(use->values[0], "ssh rsh fork slurm srun pbs pbsdsh lsf blaunch sge qrsh"))
        return fail(MPI_ERR_ARG, "%s: \"%.100s\" is none of ssh, rsh, fork, slurm, pbs, lsf and sge",
                    use->name, use->values[0]);
    if (text_is_among(use->values[0], "rsh") && !use->line->remote_shell_given)
        TRY(settings_set("remote_shell", "rsh", use->name));
    return settings_set("force_remote_shell", text_is_among(use->values[0], "ssh rsh") ? "1" : "0",
                        use->name);
}

static status set_remote_shell(const struct option_use *use)
{
    use->line->remote_shell_given = true;
    return set_setting(use);
}

static status set_resource_manager(const struct option_use *use)
{
    return text_is_among(use->values[0], "user") ? settings_set("ras", "none", use->name) : OK;
}

// The PMIx library reads its parameters from the environment.
static status set_pmix_parameter(const struct option_use *use)
{
    words_add(&use->line->job_variables, "PMIX_MCA_%s=%s", use->values[0], use->values[1]);
    return OK;
}

static status set_subjob(const struct option_use *use)
{
    use->line->is_subjob = true;
    return OK;
}

static status set_keywords(const struct option_use *use)
{
    return keywords_apply(&use->plan->options, use->values[0], use->name, false);
}

static status set_fault_tolerance(const struct option_use *use)
{
    bool is_on = text_is_among(use->values[0], "ulfm mpi yes");
    if (!is_on && !text_is_among(use->values[0], "no none"))
        return fail(MPI_ERR_ARG, "%s: \"%.100s\" is none of ulfm, mpi and no", use->name, use->values[0]);
    return settings_set("fault_tolerance", is_on ? "1" : "0", use->name);
}

#define FIELD(member) .field = offsetof(struct launch_plan, member)

static const struct option options[] = {
    {"h help", 0, .apply = print_help},
    {"V version info", 0, .apply = print_version},

    {"n np c", 1, .apply = set_rank_count},
    {"H host", 1, .apply = add_host_names},
    {"hostfile machinefile machine", 1, .apply = set_hostfile},
    {"default-hostfile", 1, set_setting, .text = "hostfile"},
    {"rankfile rf", 1, .apply = set_rankfile},
    {"hosts hostlist", 1, .apply = add_hydras_host_names},
    {"hosts-group", 1, .apply = add_host_ranges},
    {"f", 1, .apply = set_hydras_hostfile},
    {"ppn perhost grr", 1, .apply = set_ranks_per_turn},
    {"rr", 0, .apply = set_ranks_per_turn},
    {"usize", 1, set_universe_size, FIELD(universe_size)},
    {"app configfile", 1, .apply = set_program_file},

    {"map-by mapby", 1, .apply = set_mapping},
    {"N npernode", 1, set_count, FIELD(placement.per_host)},
    {"pernode", 0, set_mapping, .text = "ppr:1:node"},
    {"npersocket", 1, set_mapping, .text = "ppr:#:package"},
    {"ppr", 1, set_mapping, .text = "ppr:#"},
    {"bynode", 0, set_mapping, .text = "node"},
    {"byslot", 0, set_mapping, .text = "slot"},
    {"bycore", 0, set_mapping, .text = "core"},
    {"bysocket", 0, set_mapping, .text = "package"},
    {"cpus-per-proc cpus-per-rank", 1, set_mapping, .text = ":pe=#"},
    {"use-hwthread-cpus", 0, set_mapping, .text = ":hwtcpus"},
    {"oversubscribe", 0, set_mapping, .text = ":oversubscribe"},
    {"nooversubscribe no-oversubscribe", 0, set_mapping, .text = ":nooversubscribe"},
    {"nolocal no-local skip-launch-node", 0, set_mapping, .text = ":nolocal"},
    {"rank-by rankby", 1, .apply = set_ranking},
    {"bind-to bindto", 1, .apply = set_binding},
    {"bind-to-core", 0, set_binding, .text = "core"},
    {"bind-to-socket", 0, set_binding, .text = "package"},
    {"bind-to-none", 0, set_binding, .text = "none"},
    {"cpu-bind", 1, .apply = set_pinning},
    {"cpu-set cpu-list", 1, .apply = set_cpu_list},

    {"x", 1, .apply = add_variable},
    {"env", 2, .apply = add_variable_with_value},
    {"genv", 2, .apply = add_variable_with_value},
    {"envlist", 1, .apply = keep_only_variables},
    {"genvlist", 1, .apply = keep_only_variables},
    {"genvall envall fwd-environment", 0, set_true, FIELD(options.inherit_environment)},
    {"genvnone envnone", 0, set_false, FIELD(options.inherit_environment)},
    {"wdir wd", 1, .apply = set_directory},
    {"gwdir", 1, .apply = set_jobs_directory},
    {"path", 1, .apply = set_search_path},
    {"gpath", 1, .apply = set_jobs_search_path},

    {"mca gmca omca prtemca gprtemca", 2, .apply = set_named_setting},
    {"tune am", 1, .apply = set_settings_files},
    {"explain", 0, set_setting, .text = "explain"},
    {"check", 0, set_setting, .text = "check"},
    {"record", 1, set_file_setting, .text = "record"},
    {"replay", 1, set_file_setting, .text = "replay"},
    {"shuffle", 1, set_seed, .text = "shuffle"},
    {"reproducible", 0, set_setting, .text = "reproducible"},
    {"profile", 1, set_file_setting, .text = "profile"},
    {"trace", 1, set_file_setting, .text = "trace"},
    {"on-deadlock", 1, set_setting, .text = "on_deadlock"},
    {"with-ft", 1, .apply = set_fault_tolerance},
    {"enable-recovery disable-auto-cleanup", 0, set_setting, .text = "fault_tolerance"},
    {"initial-errhandler", 1, set_setting, .text = "initial_errhandler"},
    {"memory-alloc-kinds mpi-memory-alloc-kinds", 1, set_setting, .text = "memory_alloc_kinds"},
    {"iface", 1, set_setting, .text = "btl_tcp_if_include"},
    {"launcher-exec bootstrap-exec", 1, set_remote_shell, .text = "remote_shell"},
    {"launcher-exec-args bootstrap-exec-args", 1, set_setting, .text = "remote_shell_args"},
    {"launcher bootstrap", 1, .apply = set_launcher},
    {"rmk", 1, .apply = set_resource_manager},
    {"launch-agent", 1, set_setting, .text = "launch_agent"},
    {"exec-agent", 1, set_setting, .text = "exec_agent"},
    {"forward-signals", 1, set_setting, .text = "ess_base_forward_signals"},
    {"pmixmca gpmixmca", 2, .apply = set_pmix_parameter},
    {"subjob", 0, .apply = set_subjob},
    {"prefix", 1, set_text, FIELD(options.prefix)},

    {"tag-output", 0, set_true, FIELD(options.tag_output)},
    {"l prepend-rank", 0, .apply = label_lines},
    {"prepend-pattern", 1, set_text, FIELD(options.line_pattern)},
    {"outfile-pattern", 1, set_text, FIELD(options.stdout_pattern)},
    {"errfile-pattern", 1, set_text, FIELD(options.stderr_pattern)},
    {"timestamp-output prepend-timestamp", 0, set_true, FIELD(options.timestamp_output)},
    {"merge-stderr-to-stdout", 0, set_true, FIELD(options.merge_stderr)},
    {"output-filename output-directory", 1, set_text, FIELD(options.output_filename)},
    {"output display runtime-options rtos", 1, .apply = set_keywords},
    {"stream-buffering", 1, set_setting, .text = "stream_buffering"},
    {"stdin s", 1, .apply = set_stdin},
    {"timeout", 1, .apply = set_timeout},
    {"v verbose debug-daemons debug-daemons-file", 0, set_true, FIELD(options.verbose)},
    {"q quiet", 0, set_true, FIELD(options.quiet)},
    {"report-bindings", 0, set_true, FIELD(options.report_bindings)},
    {"display-map display-devel-map display-allocation print-rank-map", 0, set_true,
     FIELD(options.display_map)},
    {"display-devel-allocation display-diffable-map display-topo", 0, set_true, FIELD(options.display_map)},
    {"do-not-launch", 0, set_true, FIELD(options.dry_run)},

    {"allow-run-as-root noprefix report-state-on-timeout get-stack-traces disable-x", 0, .apply = NULL},
    {"disable-recovery do-not-resolve disable-hostname-propagation ordered-output", 0, .apply = NULL},
    {"personality demux tmpdir ompi-server topolib localhost", 1, .apply = NULL},
    {"leave-session-attached hetero-nodes novm enable-x print-all-exitcodes", 0, .apply = NULL},
    {"show-progress no-aggregate-help fwd-mpirun-port use-regexp", 0, .apply = NULL},
};

// Letter case matters: -n is not -N.
const struct option *option_find(const char *name, size_t length)
{
    for (const struct option *option = options; option < options + LENGTH(options); option++)
        for (const char *word = option->names; *word; word += strcspn(word, " "), word += *word == ' ')
            if (strcspn(word, " ") == length && strncmp(word, name, length) == 0)
                return option;
    return NULL;
}

status option_unknown(const char *typed, const char *name)
{
    struct nearest nearest = {.name = name};
    for (size_t i = 0; i < LENGTH(options); i++)
        nearest_consider(&nearest, options[i].names);
    return fail(MPI_ERR_ARG, "there is no option %.100s; the nearest is %s%s", typed,
                nearest.best[1] ? "--" : "-", nearest.best);
}

bool option_is_complete(const struct option *option, const char *first_value)
{
    return option->apply == add_variable_with_value && strchr(first_value, '=');
}
