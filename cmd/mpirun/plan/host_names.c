#include "mpirun/plan/host_names.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <string.h>
#include <sys/utsname.h>

const char *host_own_name(void)
{
    static struct utsname system;
    if (!*system.nodename)
        uname(&system);
    return system.nodename;
}

static bool is_short_form(const char *name, const char *full)
{
    size_t length = strlen(name);
    return strncasecmp(name, full, length) == 0 && (!full[length] || full[length] == '.');
}

bool host_names_agree(const char *a, const char *b)
{
    return is_short_form(a, b) || is_short_form(b, a);
}

static struct addrinfo *look_up(const char *name, int flags)
{
    struct addrinfo hints = {.ai_flags = flags, .ai_socktype = SOCK_STREAM}, *found = NULL;
    return getaddrinfo(name, NULL, &hints, &found) ? NULL : found;
}

struct addrinfo *host_resolve(const char *name)
{
    return look_up(name, 0);
}

static struct in_addr ipv4_of(const struct sockaddr *address)
{
    return ((const struct sockaddr_in *)(const void *)address)->sin_addr;
}

static const struct in6_addr *ipv6_of(const struct sockaddr *address)
{
    return &((const struct sockaddr_in6 *)(const void *)address)->sin6_addr;
}

static bool has_address(const struct addrinfo *list, const struct sockaddr *address)
{
    for (; list && address; list = list->ai_next)
        if (list->ai_family == address->sa_family &&
            (list->ai_family == AF_INET ? ipv4_of(list->ai_addr).s_addr == ipv4_of(address).s_addr
                                        : IN6_ARE_ADDR_EQUAL(ipv6_of(list->ai_addr), ipv6_of(address))))
            return true;
    return false;
}

bool host_addresses_overlap(const struct addrinfo *a, const struct addrinfo *b)
{
    while (b && !has_address(a, b->ai_addr))
        b = b->ai_next;
    return b != NULL;
}

static bool has_own_address(const struct addrinfo *list)
{
    if (list->ai_family == AF_INET && ntohl(ipv4_of(list->ai_addr).s_addr) >> 24 == IN_LOOPBACKNET)
        return true;
    static struct ifaddrs *interfaces;
    if (!interfaces)
        getifaddrs(&interfaces);
    const struct ifaddrs *each = interfaces;
    while (each && !has_address(list, each->ifa_addr))
        each = each->ifa_next;
    return each != NULL;
}

bool host_is_local(const char *name)
{
    if (text_is_among(name, "localhost localhost.localdomain") || is_short_form(name, host_own_name()))
        return true;
    struct addrinfo *addresses = look_up(name, is_short_form(host_own_name(), name) ? 0 : AI_NUMERICHOST);
    if (!addresses)
        return false;
    bool is_own = has_own_address(addresses);
    freeaddrinfo(addresses);
    return is_own;
}
