// Where a process listens, and in which order to try its addresses.
#pragma once

#include "base/status.h"

enum { ADDRESSES_MAX = 16, ADDRESS_TEXT_BYTES = 46, CONTACT_TEXT_BYTES = 768 };

// An IPv6 address, or an IPv4 one in its mapped form.
struct address {
    uint8_t bytes[16];
};

// Holds no pointers, so it can be sent as it is.
struct contact {
    uint16_t port, count;
    struct address addresses[ADDRESSES_MAX];
};

// The addresses of this host that may be used, the fastest interface's first.
struct interfaces {
    int count;
    struct interface {
        char name[16];
        struct address address;
        int prefix_bits, megabits;
        bool leads_nowhere; // as far as calls have shown
    } all[ADDRESSES_MAX];
};

// Each list is NULL, empty, or names and subnets with commas between: "eth0,ib*,10.1.0.0/16". Loopback is
// listed only if it is included or all there is. An include list that leaves nothing is an error.
status interfaces_find(struct interfaces *found, const char *include, const char *exclude);

// The interface on whose subnet `address` lies, or NULL.
struct interface *interfaces_facing(struct interfaces *own, const struct address *address);

// Puts the addresses that are likeliest to work from here first.
void contact_order(struct contact *contact, struct interfaces *own);

// Writes "PORT,ADDRESS,ADDRESS", which needs no quoting in a shell, with as many addresses as fit.
void contact_format(const struct contact *contact, char *text, size_t capacity);
bool contact_parse(struct contact *contact, const char *text);

bool address_is_ipv4(const struct address *address);
const char *address_format(const struct address *address, char text[ADDRESS_TEXT_BYTES]);
