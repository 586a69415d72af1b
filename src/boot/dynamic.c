#include "boot/dynamic.h"

#include "base/memory.h"
#include "boot/daemon.h"
#include "boot/foreign.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct list unanswered = EMPTY_LIST(unanswered);

struct request_text {
    FILE *stream;
    char *words;
    size_t bytes;
};

static void add_word(struct request_text *request, const char *prefix, const char *word)
{
    fprintf(request->stream, "%s%s%c", prefix, word, '\0');
}

static void begin_request(struct request_text *request, const char *verb, const char *subject)
{
    request->stream = open_memstream(&request->words, &request->bytes);
    if (!request->stream)
        die("out of memory");
    add_word(request, "", verb);
    add_word(request, "", subject);
}

static void send_request(struct request_text *request, int error_class, struct boot_answer *answer)
{
    static uint32_t sent;
    *answer = (struct boot_answer){.serial = (int32_t)sent++, .error_class = error_class};
    status result = OK;
    if (fclose(request->stream) || request->bytes > NOTE_BYTES_MAX)
        result = fail(error_class, "the call's strings have %zu bytes, and the limit is %d", request->bytes,
                      NOTE_BYTES_MAX);
    else if (boot_descriptor() < 0)
        result = foreign_adopt_singleton();
    if (result) {
        answer->error = fail(error_class, "%s", status_message(result));
        answer->done = true;
    } else {
        list_append(&unanswered, &answer->link);
        daemon_tell(NOTE_REQUEST, answer->serial, request->words, request->bytes);
    }
    free(request->words);
}

void dynamic_take_reply(const struct note *reply)
{
    list_each(link, &unanswered) {
        struct boot_answer *answer = container_of(link, struct boot_answer, link);
        if (answer->serial != reply->value)
            continue;
        list_remove(link);
        snprintf(answer->text, sizeof answer->text, "%s", (const char *)reply->data);
        answer->error = reply->kind == NOTE_GRANTED ? OK : fail(answer->error_class, "%s", answer->text);
        answer->done = true;
        return;
    }
}

static void add_option(struct request_text *request, const char *option, const char *value)
{
    if (value) {
        add_word(request, "", option);
        add_word(request, "", value);
    }
}

static void add_program(struct request_text *request, const struct spawned_program *program, const char *here)
{
    fprintf(request->stream, "-n%c%d%c", '\0', program->count, '\0');
    const char *directory = program->directory ? program->directory : here;
    SCOPED char *base =
        directory && *directory != '/' && here ? format_string("%s/", here) : duplicate_string("");
    if (directory) {
        add_word(request, "", "--wdir");
        add_word(request, base, directory);
    }
    add_option(request, "--host", program->hosts);
    add_option(request, "--hostfile", program->hostfile);
    add_option(request, "--path", program->path);
    for (char *const *entry = program->environment; entry && *entry; entry++)
        if (strchr(*entry, '='))
            add_option(request, "-env", *entry);
    add_word(request, PROGRAM_WORD_MARK, program->command);
    for (char *const *argument = program->arguments; argument && *argument; argument++)
        add_word(request, PROGRAM_WORD_MARK, *argument);
}

void boot_spawn_begin(const struct spawned_program *programs, int count, const char *parent_port,
                      struct boot_answer *answer)
{
    struct request_text request;
    begin_request(&request, "spawn", parent_port);
    int64_t ranks = 0;
    for (int i = 0; i < count; i++)
        ranks += programs[i].count;
    fprintf(request.stream, "%d%c", (int)ranks, '\0');
    add_word(&request, "", programs[0].hosts || programs[0].hostfile ? "placed" : "anywhere");

    SCOPED char *here = getcwd(NULL, 0);
    bool first = true;
    for (int i = 0; i < count; i++) {
        if (programs[i].count == 0)
            continue;
        if (!first)
            add_word(&request, "", ":");
        first = false;
        add_program(&request, &programs[i], here);
    }
    send_request(&request, MPI_ERR_SPAWN, answer);
}

static void request_name(const char *verb, const char *name, const char *port, int error_class,
                         struct boot_answer *answer)
{
    struct request_text request;
    begin_request(&request, verb, name);
    add_word(&request, "", port);
    send_request(&request, error_class, answer);
}

void boot_publish_begin(const char *name, const char *port, struct boot_answer *answer)
{
    request_name("publish", name, port, MPI_ERR_SERVICE, answer);
}

void boot_unpublish_begin(const char *name, const char *port, struct boot_answer *answer)
{
    request_name("unpublish", name, port, MPI_ERR_SERVICE, answer);
}

void boot_lookup_begin(const char *name, struct boot_answer *answer)
{
    request_name("lookup", name, "", MPI_ERR_NAME, answer);
}
