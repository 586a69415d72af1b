// The settings, all from the one table in spec/settings.def.
//
// From strongest to weakest: the site's override file, mpirun's command line, DUNLIN_* variables, other MPIs'
// variables, the user's mca-params.conf, the site's, the default. mpirun resolves them once and hands the
// result to its ranks as DUNLIN_* variables, so a rank reads no file and repeats no warning.
#pragma once

#include "base/text.h"

// "a,b" allows only those, "^a,b" allows all others, and an empty list allows everything.
struct name_list {
    char **names;
    int count;
    bool excludes;
};

bool name_list_allows(const struct name_list *list, const char *name);

// Whether the list asks for `name` by name.
bool name_list_includes(const struct name_list *list, const char *name);

#define SETTING_TYPE_FLAG bool
#define SETTING_TYPE_NUMBER int64_t // not negative; may end in K, M or G
#define SETTING_TYPE_SECONDS double
#define SETTING_TYPE_TEXT const char *   // never NULL
#define SETTING_TYPE_CHOICE const char * // one of its row's words, in lower case
#define SETTING_TYPE_LIST struct name_list

// Read them as `settings.name`, after settings_load.
struct settings {
#define SETTING(name, type, ...) SETTING_TYPE_##type name;
#include "settings.def"
#undef SETTING
};
INTERNAL struct settings settings;

enum setting_type {
    SETTING_FLAG,
    SETTING_NUMBER,
    SETTING_SECONDS,
    SETTING_TEXT,
    SETTING_CHOICE,
    SETTING_LIST
};

struct setting {
    const char *name;
    enum setting_type type;
    const char *default_text;
    const char *range;   // a NUMBER's "LOW-HIGH", a CHOICE's or LIST's words; empty: anything
    const char *aliases; // Open MPI's names for it, separated by spaces
    const char *help;
    void *value;        // in `settings`
    const char *text;   // the value as it was written
    const char *source; // where it was set, such as "OMPI_MCA_btl" or "FILE, line 3"; NULL for the default
    bool is_fixed;      // by the site's override file
};
INTERNAL struct setting setting_table[];
INTERNAL const int setting_count;

// Stores the value, which may point into `text`. Returns NULL, or what is wrong with the text.
const char *setting_parse(const struct setting *setting, char *text);

// For the library. Under mpirun it reads only the environment, quietly; otherwise the files too.
// Later calls do nothing.
status settings_load(void);

// For commands: reads the files and the environment, also inside another job.
status settings_load_for_command(bool quietly);

// Makes settings_set hold its values back until the next load, since a command line can name files to read.
void settings_defer(void);

// Fails if a loaded parameter would change the job, and Dunlin cannot honour it. Only mpirun calls this,
// since another launcher may well honour the parameter.
status settings_check_refusals(void);

// Warns that `loser`, an option or the source of a value, is overridden by the site's override file.
void setting_warn_of_override(const struct setting *setting, const char *loser);

// `name` may be another MPI's. A setting that the site has fixed stays, and an unknown name only warns.
status settings_set(const char *name, const char *text, const char *source);

// Applies a NAME=VALUE entry of an environment. Skips an entry that names no setting.
status settings_set_variable(const char *entry);

// Takes a line of a file: "name = value", or as on a command line, "--mca name value".
line_handler settings_read_line;

// NULL if there is no such name or alias.
struct setting *setting_find(const char *name);

// Returns the NAME=VALUE entries that give another process these settings. The caller frees them.
struct strings settings_export(void);
