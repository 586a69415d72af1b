// Where a process listens, and in which order to try its addresses.
#pragma once

#include "base/settings.h"

enum { ADDRESSES_MAX = 16, ADDRESS_TEXT_BYTES = 46, TCP_ADDRESS_TEXT_BYTES = 768, RAILS_MAX = 4 };

// An IPv6 address, or an IPv4 one in its mapped form.
struct ip_address {
    uint8_t bytes[16];
};

// A port on each of a host's IP addresses. It holds no pointers, so it can be sent as it is.
struct tcp_address {
    uint16_t port, count;
    struct ip_address addresses[ADDRESSES_MAX];
};

// The addresses of this host that may be used, the fastest interface's first.
struct interfaces {
    int count;
    struct interface {
        char name[16];
        struct ip_address address;
        int prefix_bits;
        int megabits;     // 0 unless it is a real device that knows its speed
        int grade;        // equal for interfaces that are alike enough to share a message; 0 for none
        bool unreachable; // the last connection to its subnet got no answer
        int numa_node;    // -1 to ask the kernel when needed, which only a bound rank does
    } all[ADDRESSES_MAX];
};

// The lists hold names and subnets, such as eth0, ib* and 10.1.0.0/16. Loopback is used only if the lists
// allow no other interface. It is an error if they allow none.
status interfaces_find(struct interfaces *found, const struct name_list *include,
                       const struct name_list *exclude);

// Applies the lists to one more address of the host. Tests use it to describe a host.
status interfaces_consider(struct interfaces *found, const struct interface *interface,
                           const struct name_list *include, const struct name_list *exclude);

// The interface on whose subnet `address` lies, or NULL.
struct interface *interfaces_facing(struct interfaces *own, const struct ip_address *address);

// Of the interfaces that are as good as the first, puts one on this NUMA node first.
void interfaces_prefer_node(struct interfaces *own, int numa_node);

// Puts the addresses that are likeliest to work from here first. Those on shared subnets keep the target's
// order, or take that of this host's interfaces.
void tcp_address_order(struct tcp_address *target, struct interfaces *own, bool takes_own_order);

// A rail is an interface of this host with a subnet of its own, on which the target has an address. After
// tcp_address_order, this finds the target's first address and those on other rails of the same grade.
// Returns how many: at least one.
int tcp_address_find_rails(const struct tcp_address *target, struct interfaces *own, int indexes[RAILS_MAX]);

// Writes "PORT,ADDRESS,ADDRESS", which needs no quoting in a shell, with as many addresses as fit.
void tcp_address_format(const struct tcp_address *target, char *text, size_t capacity);
bool tcp_address_parse(struct tcp_address *target, const char *text);

struct sockaddr;
void address_name_interface(const struct sockaddr *own, char name[ADDRESS_TEXT_BYTES]);

bool address_is_ipv4(const struct ip_address *address);
const char *address_format(const struct ip_address *address, char text[ADDRESS_TEXT_BYTES]);
