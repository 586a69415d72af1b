// Open MPI 5 gathers older options as the words of --output, --display and --runtime-options.
#include "base/memory.h"
#include "base/parameters.h"
#include "base/settings.h"
#include "mpirun/plan/option.h"

#include <string.h>

struct keywords {
    struct launch_options *options;
    const char *where;
    bool are_defaults, only_to_files;
};

static status set_setting(const struct keywords *keywords, const char *name, const char *value)
{
    return keywords->are_defaults && setting_find(name)->source ? OK
                                                                : settings_set(name, value, keywords->where);
}

// A word that is a flag may be followed by =true or =false.
static status apply_flag(struct keywords *keywords, const char *word, bool is_on)
{
    struct launch_options *options = keywords->options;
    if (text_is_among(word, "error-nonzero-status"))
        return set_setting(keywords, "abort_on_nonzero", is_on ? "1" : "0");
    if (text_is_among(word, "recoverable"))
        return set_setting(keywords, "fault_tolerance", is_on ? "1" : "0");
    if (text_is_among(word, "raw"))
        return is_on ? set_setting(keywords, "stream_buffering", "0") : OK;
    if (text_is_among(word, "tag tag-*"))
        options->tag_output |= is_on;
    else if (text_is_among(word, "rank"))
        options->line_pattern = is_on ? "[%r] " : options->line_pattern;
    else if (text_is_among(word, "timestamp"))
        options->timestamp_output |= is_on;
    else if (text_is_among(word, "merge merge-stderr-to-stdout"))
        options->merge_stderr |= is_on;
    else if (text_is_among(word, "map map-devel alloc allocation"))
        options->display_map |= is_on;
    else if (text_is_among(word, "bind binding bindings"))
        options->report_bindings |= is_on;
    else if (text_is_among(word, "donotlaunch"))
        options->dry_run |= is_on;
    else if (text_is_among(word, "nocopy"))
        keywords->only_to_files = is_on;
    else if (is_on && !text_is_among(word, "copy fwd-environment aggregate-help* show-progress "
                                           "get-stack-traces report-state-on-timeout"))
        return fail(MPI_ERR_ARG, "%s: Dunlin has no \"%.100s\"", keywords->where, word);
    return OK;
}

static status apply_word(struct keywords *keywords, char *value)
{
    struct launch_options *options = keywords->options;
    const char *word = strsep(&value, "=");
    if (!value || !*value)
        return apply_flag(keywords, word, true);
    if (text_is_among(word, "exec-agent"))
        return set_setting(keywords, "exec_agent", value);
    if (text_is_among(word, "timeout"))
        return keywords->are_defaults && options->timeout_seconds >= 0
                   ? OK
                   : text_parse_int(value, 0, INT32_MAX, &options->timeout_seconds, keywords->where);
    if (!text_is_among(word, "dir directory file filename"))
        return apply_flag(keywords, word, parameter_is_on(value));
    if (!keywords->are_defaults || !options->output_filename)
        options->output_filename = duplicate_string(value);
    return OK;
}

status keywords_apply(struct launch_options *options, const char *text, const char *where, bool are_defaults)
{
    struct keywords keywords = {options, where, are_defaults, false};
    SCOPED_STRINGS words = text_split(text, ",:");
    for (int i = 0; i < words.count; i++)
        TRY(apply_word(&keywords, words.items[i]));
    if (keywords.only_to_files && options->output_filename)
        options->output_filename = format_string("%s:nocopy", options->output_filename);
    return OK;
}
