#include "mpirun/job/names.h"

#include "base/list.h"
#include "base/memory.h"
#include "boot/local_socket.h"
#include "boot/protocol.h"
#include "mpirun/loop.h"
#include "mpirun/process.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

static const double SECONDS_FOR_PUBLISHER = 5;

struct publication {
    struct list link;
    char *name, *port;
    int listener;
    struct trigger called;
};

struct lookup {
    struct requester requester;
    char *name;
    int socket;
    struct trigger answered, deadline;
};

static struct list publications = EMPTY_LIST(publications);

// A name may be longer than a socket's.
static char *socket_name(const char *name)
{
    uint8_t hash[crypto_generichash_BYTES_MIN];
    char digits[2 * sizeof hash + 1];
    crypto_generichash(hash, sizeof hash, (const uint8_t *)name, strlen(name), NULL, 0);
    return format_string("dunlin-name-%u-%s", geteuid(),
                         sodium_bin2hex(digits, sizeof digits, hash, sizeof hash));
}

static void tell_port(struct trigger *trigger)
{
    const struct publication *publication = container_of(trigger, struct publication, called);
    int caller = local_accept(publication->listener, NULL);
    if (caller >= 0) {
        note_send(caller, &(struct note){.kind = NOTE_GRANTED,
                                         .data = publication->port,
                                         .bytes = strlen(publication->port)});
        close(caller);
    }
}

void names_publish(const struct requester *requester, const char *name, const char *port)
{
    SCOPED char *address = socket_name(name);
    int listener = local_listen(address);
    if (listener < 0) {
        reply_deny(requester, "cannot publish \"%s\": %s", name,
                   errno == EADDRINUSE ? "it is published already" : describe_errno());
        return;
    }
    struct publication *publication = allocate(sizeof *publication);
    *publication = (struct publication){.name = duplicate_string(name),
                                        .port = duplicate_string(port),
                                        .listener = listener,
                                        .called.run = tell_port};
    list_append(&publications, &publication->link);
    trigger_when_readable(&publication->called, listener);
    reply_grant(requester, "");
}

void names_unpublish(const struct requester *requester, const char *name, const char *port)
{
    list_each(link, &publications) {
        struct publication *publication = container_of(link, struct publication, link);
        if (strcmp(publication->name, name) != 0 || strcmp(publication->port, port) != 0)
            continue;
        list_remove(link);
        trigger_cancel(&publication->called);
        close(publication->listener);
        free(publication->name);
        free(publication->port);
        free(publication);
        reply_grant(requester, "");
        return;
    }
    reply_deny(requester, "this job has not published that port as \"%s\"", name);
}

static void end_lookup(struct lookup *lookup)
{
    struct note note;
    if (note_receive(lookup->socket, &note) == RECEIVED)
        reply_grant(&lookup->requester, note.data);
    else
        reply_deny(&lookup->requester, "the job that published \"%s\" does not answer", lookup->name);
    trigger_cancel(&lookup->answered);
    trigger_cancel(&lookup->deadline);
    close(lookup->socket);
    free(lookup->name);
    free(lookup);
}

static void on_answer(struct trigger *trigger)
{
    end_lookup(container_of(trigger, struct lookup, answered));
}

static void on_deadline(struct trigger *trigger)
{
    end_lookup(container_of(trigger, struct lookup, deadline));
}

void names_look_up(const struct requester *requester, const char *name)
{
    SCOPED char *address = socket_name(name);
    int socket = local_connect(address);
    if (socket < 0) {
        reply_deny(requester, "cannot look up \"%s\": %s", name,
                   errno == ECONNREFUSED ? "no job that you started from this host has published it"
                                         : describe_errno());
        return;
    }
    struct lookup *lookup = allocate(sizeof *lookup);
    *lookup = (struct lookup){.requester = *requester,
                              .name = duplicate_string(name),
                              .socket = socket,
                              .answered.run = on_answer,
                              .deadline.run = on_deadline};
    trigger_when_readable(&lookup->answered, socket);
    trigger_after(&lookup->deadline, SECONDS_FOR_PUBLISHER);
}
