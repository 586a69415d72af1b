#include "net/socket.h"

#include "base/kernel_file.h"
#include "base/settings.h"
#include "base/text.h"
#include "net/silence.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SYN_RETRIES = 2 };

union socket_address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

void socket_set(int socket, int level, int option, int value)
{
    setsockopt(socket, level, option, &value, sizeof value);
}

// The limit is raised only after EMFILE, since programs that use select() rely on the usual one.
static bool raised_limit(void)
{
    struct rlimit limit;
    if (errno != EMFILE || getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= limit.rlim_max)
        return false;
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

const char *socket_error_text(int error)
{
    static char text[128];
    struct rlimit limit;
    if (error != EMFILE || getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return strerror(error);
    snprintf(text, sizeof text, "all %llu file descriptors are in use; raise ulimit -n",
             (unsigned long long)limit.rlim_cur);
    return text;
}

// BBR is made for long paths. Between the hosts of a cluster, its pacing only costs time.
static void choose_congestion_control(int socket)
{
    char name[16] = "";
    getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){sizeof name - 1});
    if (strncmp(name, "bbr", 3) == 0 && !settings.tcp_keep_bbr)
        setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, "reno", 4);
}

// Accepted sockets inherit these options from their listener.
static int socket_new(int family)
{
    int made = -1;
    do
        made = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    while (made < 0 && raised_limit());
    if (made < 0)
        return -1;
    choose_congestion_control(made);
    socket_set(made, IPPROTO_TCP, TCP_NODELAY, 1);
    silence_prepare(made);
    return made;
}

static int discard(int socket)
{
    int error = errno;
    close(socket);
    errno = error;
    return -1;
}

int socket_connect(const struct ip_address *address, uint16_t port)
{
    union socket_address to = {.six = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    memcpy(&to.six.sin6_addr, address, sizeof *address);
    if (address_is_ipv4(address))
        to.four = (struct sockaddr_in){AF_INET, htons(port), {to.six.sin6_addr.s6_addr32[3]}, {0}};
    int made = socket_new(to.any.sa_family);
    if (made < 0)
        return -1;
    socket_set(made, IPPROTO_TCP, TCP_SYNCNT, SYN_RETRIES);
    // Without this, no listener could use the ephemeral port for a minute after the socket closes.
    socket_set(made, SOL_SOCKET, SO_REUSEADDR, 1);
    return connect(made, &to.any, sizeof to) == 0 || errno == EINPROGRESS ? made : discard(made);
}

int socket_accept(int listener)
{
    int taken = -1;
    do
        taken = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    while (taken < 0 && raised_limit());
    return taken;
}

static int listen_on(int port, bool shared)
{
    union socket_address at = {.six = {.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)}};
    int made = socket_new(AF_INET6);
    if (made < 0 && errno == EAFNOSUPPORT) {
        at.four = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
        made = socket_new(AF_INET);
    }
    if (made < 0)
        return -1;
    socket_set(made, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    socket_set(made, SOL_SOCKET, SO_REUSEADDR, port != 0);
    socket_set(made, SOL_SOCKET, SO_REUSEPORT, shared);
    return bind(made, &at.any, sizeof at) == 0 && listen(made, INT_MAX) == 0 ? made : discard(made);
}

status socket_listen(int first_port, int port_count, int *listener, uint16_t *port)
{
    int last_port = port_count ? (int)smaller(first_port + port_count - 1, UINT16_MAX) : UINT16_MAX;
    int tried = first_port;
    while ((*listener = listen_on(tried, false)) < 0) {
        if (!first_port || (errno != EADDRINUSE && errno != EACCES))
            return fail(MPI_ERR_OTHER, "cannot listen on a TCP port: %s", socket_error_text(errno));
        if (tried++ == last_port)
            return fail(MPI_ERR_OTHER,
                        "no TCP port from %d to %d is free: %s; each process on a host needs one", first_port,
                        last_port, strerror(errno));
    }
    union socket_address at = {.six = {0}};
    socklen_t length = sizeof at;
    getsockname(*listener, &at.any, &length);
    *port = ntohs(at.four.sin_port);
    return OK;
}

// The first listener gets SO_REUSEPORT only now, or it could have joined another process's port.
int socket_listen_again(int listener, uint16_t port)
{
    socket_set(listener, SOL_SOCKET, SO_REUSEPORT, 1);
    return listen_on(port, true);
}

struct interface_name socket_interface(int socket)
{
    struct interface_name name;
    union socket_address at = {.six = {0}};
    getsockname(socket, &at.any, &(socklen_t){sizeof at});
    address_name_interface(&at.any, name.text);
    return name;
}

int socket_queue_length(void)
{
    int length = SOMAXCONN;
    struct kernel_line limit = kernel_file_read("/proc/sys/net/core/somaxconn");
    return text_to_int(limit.text, 1, INT_MAX, &length) ? length : SOMAXCONN;
}
