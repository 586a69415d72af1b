#include "net/address.h"

#include "base/kernel_file.h"
#include "base/memory.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MAPPED_BYTES = 12, MAPPED_BITS = 96, ADDRESS_BITS = 128 };
static const struct ip_address mapped = {{[10] = 0xff, 0xff}};

bool address_is_ipv4(const struct ip_address *address)
{
    return memcmp(address, &mapped, MAPPED_BYTES) == 0;
}

const char *address_format(const struct ip_address *address, char text[ADDRESS_TEXT_BYTES])
{
    if (address_is_ipv4(address))
        return inet_ntop(AF_INET, address->bytes + MAPPED_BYTES, text, ADDRESS_TEXT_BYTES);
    return inet_ntop(AF_INET6, address->bytes, text, ADDRESS_TEXT_BYTES);
}

static bool address_parse(struct ip_address *address, const char *text, size_t length)
{
    SCOPED char *word = format_string("%.*s", (int)length, text);
    *address = mapped;
    return inet_pton(AF_INET, word, address->bytes + MAPPED_BYTES) == 1 ||
           inet_pton(AF_INET6, word, address->bytes) == 1;
}

static int common_bits(const struct ip_address *a, const struct ip_address *b)
{
    int bits = 0;
    while (bits < ADDRESS_BITS && !((a->bytes[bits / 8] ^ b->bytes[bits / 8]) & 0x80 >> bits % 8))
        bits++;
    return bits;
}

// Reads the digits at `*text` and moves past them. Returns -1 if there are none, or they exceed the limit.
static long read_number(const char **text, long limit)
{
    char *end = NULL;
    if (**text < '0' || **text > '9')
        return -1;
    long number = strtol(*text, &end, 10);
    *text = end;
    return number <= limit ? number : -1;
}

static status entry_matches(const char *entry, const struct interface *interface, bool *matches)
{
    const char *rest = strchrnul(entry, '/');
    struct ip_address subnet;
    bool is_address = address_parse(&subnet, entry, (size_t)(rest - entry));
    if (!is_address && !*rest) {
        *matches = fnmatch(entry, interface->name, 0) == 0;
        return OK;
    }
    long skipped = address_is_ipv4(&subnet) ? MAPPED_BITS : 0, bits = ADDRESS_BITS - skipped;
    if (*rest) {
        rest++;
        bits = read_number(&rest, bits);
    }
    if (!is_address || bits < 0 || *rest)
        return fail(MPI_ERR_ARG, "\"%s\" is neither an interface's name nor a subnet like 10.1.0.0/16",
                    entry);
    *matches = address_is_ipv4(&subnet) == address_is_ipv4(&interface->address) &&
               common_bits(&subnet, &interface->address) >= skipped + bits;
    return OK;
}

static status list_matches(const struct name_list *list, const struct interface *interface, bool *matches)
{
    bool any = false;
    for (int i = 0; i < list->count; i++) {
        bool one = false;
        TRY(entry_matches(list->names[i], interface, &one));
        any |= one;
    }
    *matches = list->count > 0 && any != list->excludes;
    return OK;
}

// IPv4 wins a tie, for its shorter headers.
static bool is_better(const struct interface *a, const struct interface *b)
{
    if (a->megabits != b->megabits)
        return a->megabits > b->megabits;
    return address_is_ipv4(&a->address) && !address_is_ipv4(&b->address);
}

status interfaces_consider(struct interfaces *found, const struct interface *interface,
                           const struct name_list *include, const struct name_list *exclude)
{
    bool included = false, excluded = false;
    TRY(list_matches(include, interface, &included));
    TRY(list_matches(exclude, interface, &excluded));
    if (excluded || (include->count > 0 && !included))
        return OK;
    int place = found->count;
    for (; place > 0 && is_better(interface, &found->all[place - 1]); place--)
        if (place < ADDRESSES_MAX)
            found->all[place] = found->all[place - 1];
    if (place < ADDRESSES_MAX)
        found->all[place] = *interface;
    found->count = (int)smaller(found->count + 1, ADDRESSES_MAX);
    return OK;
}

// Bridges and tunnels claim speeds too, so only that of a real device counts.
static int megabits_of(const char *name)
{
    struct kernel_line speed = kernel_file_read("/sys/class/net/%s/device/net/%s/speed", name, name);
    return (int)larger(0, read_number(&(const char *){speed.text}, INT_MAX));
}

// The folder in /sys that only an interface with a device has. The caller frees it.
static char *device_folder(const char *name)
{
    return format_string("/sys/class/net/%s/device", name);
}

// A bond or a VLAN reports the speed of what is under it. Paravirtual adapters and tunnels report none.
static int grade_of(const char *name)
{
    struct kernel_line speed = kernel_file_read("/sys/class/net/%s/speed", name);
    SCOPED char *device = device_folder(name);
    long megabits = larger(0, read_number(&(const char *){speed.text}, INT_MAX / 2));
    return (int)(2 * megabits) + (access(device, F_OK) == 0);
}

static struct ip_address address_of(const struct sockaddr *socket_address, struct ip_address start)
{
    if (socket_address->sa_family == AF_INET)
        memcpy(start.bytes + MAPPED_BYTES, &((const struct sockaddr_in *)socket_address)->sin_addr, 4);
    else
        memcpy(start.bytes, &((const struct sockaddr_in6 *)socket_address)->sin6_addr, sizeof start);
    return start;
}

static bool is_usable(const struct ifaddrs *entry)
{
    if (!entry->ifa_addr || !entry->ifa_netmask || !(entry->ifa_flags & IFF_UP))
        return false;
    if (entry->ifa_addr->sa_family == AF_INET6)
        return !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)entry->ifa_addr)->sin6_addr);
    return entry->ifa_addr->sa_family == AF_INET;
}

static status consider_all(struct interfaces *found, const struct ifaddrs *entries, bool loopback,
                           const struct name_list *include, const struct name_list *exclude)
{
    struct ip_address ones;
    memset(&ones, 0xff, sizeof ones);
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        if (!is_usable(entry) || loopback != !!(entry->ifa_flags & IFF_LOOPBACK))
            continue;
        struct ip_address mask = address_of(entry->ifa_netmask, ones);
        struct interface interface = {
            .address = address_of(entry->ifa_addr, mapped),
            .prefix_bits = common_bits(&mask, &ones),
            .megabits = entry->ifa_flags & IFF_RUNNING ? megabits_of(entry->ifa_name) : -1,
            .grade = entry->ifa_flags & IFF_RUNNING ? grade_of(entry->ifa_name) : 0,
            .numa_node = -1,
        };
        snprintf(interface.name, sizeof interface.name, "%s", entry->ifa_name);
        TRY(interfaces_consider(found, &interface, include, exclude));
    }
    return OK;
}

static void print_list(FILE *out, const char *title, const struct name_list *list)
{
    for (int i = 0; i < list->count; i++)
        fprintf(out, "%s%s%s", i ? "," : title, !i && list->excludes ? "^" : "", list->names[i]);
}

static status fail_without_interface(const struct ifaddrs *entries, const struct name_list *include,
                                     const struct name_list *exclude)
{
    char text[TCP_ADDRESS_TEXT_BYTES] = "", address_text[ADDRESS_TEXT_BYTES];
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    if (!out)
        return MPI_ERR_NO_MEM;
    print_list(out, "; included: ", include);
    print_list(out, "; excluded: ", exclude);
    fputs("; this host has:", out);
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        if (!is_usable(entry))
            continue;
        struct ip_address address = address_of(entry->ifa_addr, mapped);
        fprintf(out, " %s (%s)", entry->ifa_name, address_format(&address, address_text));
    }
    fclose(out);
    return fail(MPI_ERR_OTHER, "no network interface is left for TCP%s", text);
}

status interfaces_find(struct interfaces *found, const struct name_list *include,
                       const struct name_list *exclude)
{
    struct ifaddrs *entries = NULL;
    if (getifaddrs(&entries) != 0)
        return fail(MPI_ERR_OTHER, "cannot list the network interfaces: %s%s", strerror(errno),
                    errno == EMFILE ? "; raise ulimit -n" : "");
    found->count = 0;
    status result = consider_all(found, entries, false, include, exclude);
    if (!result && found->count == 0)
        result = consider_all(found, entries, true, include, exclude);
    if (!result && found->count == 0)
        result = fail_without_interface(entries, include, exclude);
    freeifaddrs(entries);
    return result;
}

void address_name_interface(const struct sockaddr *own, char name[ADDRESS_TEXT_BYTES])
{
    struct ip_address address = address_of(own, mapped);
    struct ifaddrs *entries = NULL;
    address_format(&address, name);
    if (getifaddrs(&entries) != 0)
        return;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        if (!entry->ifa_addr ||
            (entry->ifa_addr->sa_family != AF_INET && entry->ifa_addr->sa_family != AF_INET6))
            continue;
        struct ip_address each = address_of(entry->ifa_addr, mapped);
        if (common_bits(&each, &address) == ADDRESS_BITS)
            snprintf(name, ADDRESS_TEXT_BYTES, "%s", entry->ifa_name);
    }
    freeifaddrs(entries);
}

struct interface *interfaces_facing(struct interfaces *own, const struct ip_address *address)
{
    for (int i = 0; i < own->count; i++)
        if (common_bits(&own->all[i].address, address) >= own->all[i].prefix_bits)
            return &own->all[i];
    return NULL;
}

static int numa_node_of(const struct interface *interface)
{
    SCOPED char *device = device_folder(interface->name);
    return interface->numa_node >= 0 ? interface->numa_node : kernel_numa_node(device);
}

void interfaces_prefer_node(struct interfaces *own, int numa_node)
{
    for (int i = 0; i < own->count && numa_node >= 0 && !is_better(own->all, &own->all[i]); i++) {
        struct interface near = own->all[i];
        if (near.megabits <= 0 || numa_node_of(&near) != numa_node)
            continue;
        memmove(own->all + 1, own->all, (size_t)i * sizeof near);
        own->all[0] = near;
        return;
    }
}

enum reach { SAME_SUBNET, ROUTED, FAILED_BEFORE, OWN_ADDRESS };

static enum reach reach_of(const struct ip_address *address, struct interfaces *own)
{
    for (int i = 0; i < own->count; i++)
        if (common_bits(&own->all[i].address, address) == ADDRESS_BITS)
            return OWN_ADDRESS;
    const struct interface *facing = interfaces_facing(own, address);
    if (!facing)
        return ROUTED;
    return facing->unreachable ? FAILED_BEFORE : SAME_SUBNET;
}

// Lower comes first.
static int order_of(const struct ip_address *address, struct interfaces *own, bool takes_own_order)
{
    enum reach reach = reach_of(address, own);
    bool follows_interface = reach == SAME_SUBNET && takes_own_order;
    return (int)reach * ADDRESSES_MAX +
           (follows_interface ? (int)(interfaces_facing(own, address) - own->all) : 0);
}

void tcp_address_order(struct tcp_address *target, struct interfaces *own, bool takes_own_order)
{
    struct tcp_address given = *target;
    int orders[ADDRESSES_MAX], count = (int)smaller(given.count, ADDRESSES_MAX);
    for (int i = 0; i < count; i++)
        orders[i] = order_of(&given.addresses[i], own, takes_own_order);
    target->count = 0;
    for (int order = 0; target->count < count; order++)
        for (int i = 0; i < count; i++)
            if (orders[i] == order)
                target->addresses[target->count++] = given.addresses[i];
}

int tcp_address_find_rails(const struct tcp_address *target, struct interfaces *own, int indexes[RAILS_MAX])
{
    const struct interface *rails[RAILS_MAX];
    int count = 0;
    indexes[0] = 0;
    for (int i = 0; i < target->count && count < RAILS_MAX; i++) {
        if (reach_of(&target->addresses[i], own) != SAME_SUBNET)
            break;
        const struct interface *facing = interfaces_facing(own, &target->addresses[i]);
        bool is_new = true;
        for (int k = 0; k < count; k++)
            is_new &= facing->grade && facing->grade == rails[k]->grade &&
                      strcmp(facing->name, rails[k]->name) != 0;
        if (is_new) {
            rails[count] = facing;
            indexes[count++] = i;
        }
    }
    return (int)larger(count, 1);
}

void tcp_address_format(const struct tcp_address *target, char *text, size_t capacity)
{
    size_t length = (size_t)snprintf(text, capacity, "%d", target->port);
    for (int i = 0; i < target->count; i++) {
        char word[ADDRESS_TEXT_BYTES];
        if (length + 1 + strlen(address_format(&target->addresses[i], word)) < capacity)
            length += (size_t)snprintf(text + length, capacity - length, ",%s", word);
    }
}

bool tcp_address_parse(struct tcp_address *target, const char *text)
{
    long port = read_number(&text, UINT16_MAX);
    *target = (struct tcp_address){.port = (uint16_t)port};
    while (*text == ',' && target->count < ADDRESSES_MAX) {
        size_t length = strcspn(++text, ",");
        if (!address_parse(&target->addresses[target->count++], text, length))
            return false;
        text += length;
    }
    return port > 0 && target->count > 0 && !*text;
}
