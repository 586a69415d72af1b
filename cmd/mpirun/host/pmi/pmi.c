#include "mpirun/host/pmi/pmi.h"

#include "base/memory.h"
#include "mpirun/host/pmi/client.h"
#include "mpirun/host/pmi/pmix_proxy.h"
#include "mpirun/host/pmi/pmix_server.h"
#include "mpirun/host/pmi/wire.h"
#include "mpirun/words.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

// Variables that srun, Hydra or Open MPI's mpirun give their ranks, or that sites set for them.
static const char OTHER_LAUNCHERS[] =
    "PMI_FD=* PMI_JOBID=* PMI_SPAWNED=* PMI_HOSTNAME=* I_MPI_PMI=* I_MPI_PMI_LIBRARY=* PMIX_SERVER_* "
    "PMIX_DSTORE_* PMIX_SYSTEM_TMPDIR=* PMIX_BFROP_BUFFER_TYPE=* PMIX_PTL_MODULE=* PMIX_VERSION=*";

// A client takes the newest of these that it knows, and speaks that version.
static const char *const PMIX_VERSIONS[] = {"21", "3",
#if PMIX_VERSION_MAJOR >= 4
                                            "4", "41"
#endif
};

static int listener;
static bool ranks_share_cores;
static struct sockaddr_in address;

static void on_first_bytes(struct bufferevent *stream, void *client)
{
    static const char command[] = "cmd=";
    const void *start = evbuffer_pullup(bufferevent_get_input(stream), sizeof command - 1);
    if (!start)
        return;
    bufferevent_data_cb serve =
        memcmp(start, command, sizeof command - 1) == 0 ? wire_serve : pmix_proxy_serve;
    bufferevent_setcb(stream, serve, NULL, pmi_client_on_hangup, client);
    serve(stream, client);
}

// Any user can reach the port, and neither protocol proves who is calling. TCP has no SO_PEERCRED, but
// sock_diag(7) gives the owner of the socket at the other end.
static bool peer_is_own(const struct sockaddr_in *peer)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        {.nlmsg_len = sizeof question, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_INET,
         .sdiag_protocol = IPPROTO_TCP,
         .id = {.idiag_sport = peer->sin_port,
                .idiag_dport = address.sin_port,
                .idiag_src = {peer->sin_addr.s_addr},
                .idiag_dst = {address.sin_addr.s_addr},
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;
    int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    bool answered = kernel >= 0 && send(kernel, &question, sizeof question, 0) > 0 &&
                    recv(kernel, &answer, sizeof answer, 0) == sizeof answer &&
                    answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    if (kernel >= 0)
        close(kernel);
    // A socket that has been closed has no owner, and shows as root's.
    return answered && answer.body.idiag_state == TCP_ESTABLISHED && answer.body.idiag_uid == geteuid();
}

static void accept_client(UNUSED struct trigger *trigger)
{
    static bool warned;
    struct sockaddr_in peer = {0};
    socklen_t bytes = sizeof peer;
    int socket = accept4(listener, (struct sockaddr *)&peer, &bytes, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0) {
        if (errno == EMFILE || errno == ENFILE)
            die("cannot accept a rank's PMI connection: %s", describe_errno());
    } else if (peer_is_own(&peer)) {
        setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        pmi_client_new(socket, on_first_bytes);
    } else {
        close(socket);
        if (!warned)
            host_report(
                PACKET_WARNING, WARNING_REFUSED_CLIENT,
                "refused a PMI connection on %s, which the kernel does not show to be from mpirun's user",
                host.name);
        warned = true;
    }
}

// Dunlin's own ranks need no loopback interface. Without one the port is 0, and another MPI fails to connect.
void pmi_listen(bool oversubscribed)
{
    static struct trigger called = {.run = accept_client};
    ranks_share_cores = oversubscribed;
    address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t bytes = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener >= 0 && bind(listener, (struct sockaddr *)&address, bytes) == 0 &&
        listen(listener, SOMAXCONN) == 0 && getsockname(listener, (struct sockaddr *)&address, &bytes) == 0)
        trigger_when_readable(&called, listener);
}

static void drop_other_launchers(struct strings *environment)
{
    int kept = 0;
    for (int i = 0; i < environment->count; i++) {
        char *entry = environment->items[i];
        environment->items[i] = NULL;
        if (strstr(entry, "PMI") && text_is_among(entry, OTHER_LAUNCHERS))
            free(entry);
        else
            environment->items[kept++] = entry;
    }
    environment->count = kept;
}

// PMI_PORT, unlike PMI_FD, reaches a rank through scripts that close descriptors, and serves each of the
// programs that a script runs. The PMIx variables are those that PMIx_server_setup_fork would give.
void pmi_prepare_environment(struct strings *environment)
{
    int port = ntohs(address.sin_port);
    drop_other_launchers(environment);
    environment_put(environment, "PMI_PORT=127.0.0.1:%d", port);
    environment_put(environment, "PMIX_NAMESPACE=%s", pmi_job_name());
    for (size_t i = 0; i < LENGTH(PMIX_VERSIONS); i++)
        environment_put(environment, "PMIX_SERVER_URI%s=" PMIX_DAEMONS ".%d;tcp4://127.0.0.1:%d",
                        PMIX_VERSIONS[i], host.number, port);
    environment_put(environment, "PMIX_HOSTNAME=%s", host.name);
    environment_put(environment, "PMIX_SECURITY_MODE=native");
    environment_put(environment,
                    "PMIX_GDS_MODULE=hash"); // the others need files that a container may not see
    // MPICH 5 refuses to choose when it is offered both protocols.
    if (!environment_get(environment, "MPIR_CVAR_PMI_VERSION"))
        environment_put(environment, "MPIR_CVAR_PMI_VERSION=1");
    // Open MPI 4 uses PMIx only if it sees a daemon's address, and would otherwise bind itself.
    environment_put(environment, "OMPI_MCA_orte_local_daemon_uri=0.0;tcp://127.0.0.1:%d", port);
    environment_put(environment, "OMPI_MCA_orte_bound_at_launch=1");
    if (ranks_share_cores)
        environment_put(environment, "OMPI_MCA_mpi_oversubscribe=1"); // it then yields while it waits
}

void pmi_close(void)
{
    pmix_proxy_close();
}
