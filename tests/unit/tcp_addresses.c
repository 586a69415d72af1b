// Which interfaces the lists leave, in which order a peer's addresses are tried, and their text form.
#include "base/text.h"
#include "net/address.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct ip_address address_of(const char *text)
{
    char whole[TCP_ADDRESS_TEXT_BYTES];
    struct tcp_address target;
    snprintf(whole, sizeof whole, "1,%s", text);
    assert(tcp_address_parse(&target, whole));
    return target.addresses[0];
}

static status find(struct interfaces *found, const char *include, const char *exclude)
{
    const struct interface host[] = {
        {"docker0", address_of("172.17.0.1"), 96 + 16, 0, 0, false, -1},
        {"eth0", address_of("fd00:1::7"), 64, 1000, 1, false, -1},
        {"eth0", address_of("192.168.1.7"), 96 + 24, 1000, 1, false, -1},
        {"ib0", address_of("10.1.2.7"), 96 + 16, 100000, 2, false, -1},
    };
    struct strings in = text_split(include, ","), out = text_split(exclude, ",");
    status result = OK;
    found->count = 0;
    for (size_t i = 0; i < LENGTH(host) && !result; i++)
        result = interfaces_consider(found, &host[i], &(struct name_list){in.items, in.count, false},
                                     &(struct name_list){out.items, out.count, false});
    strings_free(&in);
    strings_free(&out);
    return result;
}

static void expect_text(const struct tcp_address *target, size_t capacity, const char *wanted)
{
    char text[TCP_ADDRESS_TEXT_BYTES];
    tcp_address_format(target, text, capacity);
    if (strcmp(text, wanted) != 0) {
        fprintf(stderr, "got %s, wanted %s\n", text, wanted);
        exit(1);
    }
}

static void lists_pick_interfaces(void)
{
    static const char *const rows[][3] = {
        {"", "", "0,10.1.2.7,192.168.1.7,fd00:1::7,172.17.0.1"},
        {"eth0", "", "0,192.168.1.7,fd00:1::7"},
        {"ib*,docker0", "", "0,10.1.2.7,172.17.0.1"},
        {"10.0.0.0/8", "", "0,10.1.2.7"},
        {"192.168.1.8/29", "", "0"},
        {"192.168.1.0/29", "", "0,192.168.1.7"},
        {"192.168.1.7", "", "0,192.168.1.7"},
        {"::/0", "", "0,fd00:1::7"},
        {"", "docker0,0.0.0.0/0", "0,fd00:1::7"},
        {"eth0", "fd00::/8", "0,192.168.1.7"},
    };
    struct interfaces found;
    for (size_t i = 0; i < LENGTH(rows); i++) {
        assert(find(&found, rows[i][0], rows[i][1]) == OK);
        struct tcp_address target = {0};
        while (target.count < found.count) {
            target.addresses[target.count] = found.all[target.count].address;
            target.count++;
        }
        expect_text(&target, TCP_ADDRESS_TEXT_BYTES, rows[i][2]);
    }
    static const char *const bad[] = {"10.0.0.0/33", "10.0.0/8", "10.0.0.0/",
                                      "10.0.0.0/8x", "eth0/24",  "::/-1"};
    for (size_t i = 0; i < LENGTH(bad); i++)
        assert(strstr(status_message(find(&found, bad[i], "")), bad[i]));
}

static void shared_subnets_come_first_and_own_addresses_last(void)
{
    struct interfaces own;
    struct tcp_address target;
    assert(find(&own, "", "") == OK);
    assert(tcp_address_parse(&target, "5,172.17.0.1,198.51.100.9,10.1.9.9,192.168.1.9"));
    tcp_address_order(&target, &own, false);
    expect_text(&target, TCP_ADDRESS_TEXT_BYTES, "5,10.1.9.9,192.168.1.9,198.51.100.9,172.17.0.1");
    interfaces_facing(&own, &target.addresses[0])->unreachable = true;
    tcp_address_order(&target, &own, false);
    expect_text(&target, TCP_ADDRESS_TEXT_BYTES, "5,192.168.1.9,198.51.100.9,10.1.9.9,172.17.0.1");
    expect_text(&target, 24, "5,192.168.1.9,10.1.9.9");
}

static void rails_are_interfaces_of_one_grade_with_subnets_of_their_own(void)
{
    struct interfaces own;
    struct tcp_address target;
    int indexes[RAILS_MAX];
    assert(find(&own, "", "") == OK);
    assert(tcp_address_parse(&target, "5,10.1.9.9,192.168.1.9,fd00:1::9,172.17.0.2,198.51.100.9"));
    assert(tcp_address_find_rails(&target, &own, indexes) == 1 && indexes[0] == 0);
    own.all[0].grade = own.all[1].grade;
    assert(tcp_address_find_rails(&target, &own, indexes) == 2 && indexes[1] == 1);
    own.all[0].grade = 0; // as docker0's
    assert(tcp_address_find_rails(&target, &own, indexes) == 1);
}

static struct interfaces three_rails(int host, int numa_node)
{
    struct interfaces own = {0};
    for (int i = 0; i < 4; i++) {
        struct interface one = {
            "eth0", address_of("10.0.0.0"), 96 + 24, i < 3 ? 25000 : 1000, i < 3 ? 3 : 1, false, i};
        one.name[3] = (char)('0' + i);
        one.address.bytes[14] = (uint8_t)i;
        one.address.bytes[15] = (uint8_t)host;
        assert(interfaces_consider(&own, &one, &(struct name_list){0}, &(struct name_list){0}) == OK);
    }
    interfaces_prefer_node(&own, numa_node);
    return own;
}

static struct tcp_address published_by(struct interfaces own)
{
    struct tcp_address listener = {5, (uint16_t)own.count, {{{0}}}};
    for (int i = 0; i < own.count; i++)
        listener.addresses[i] = own.all[i].address;
    return listener;
}

static void a_pair_starts_with_the_lower_ends_nearest_rail(void)
{
    struct interfaces lower = three_rails(1, 2), higher = three_rails(2, 1);
    struct tcp_address upwards = published_by(higher), downwards = published_by(lower);
    tcp_address_order(&upwards, &lower, true);
    tcp_address_order(&downwards, &higher, false);
    expect_text(&upwards, TCP_ADDRESS_TEXT_BYTES, "5,10.0.2.2,10.0.0.2,10.0.1.2,10.0.3.2");
    expect_text(&downwards, TCP_ADDRESS_TEXT_BYTES, "5,10.0.2.1,10.0.0.1,10.0.1.1,10.0.3.1");
    assert(strcmp(three_rails(1, 3).all[0].name, "eth0") == 0); // the near one is slower
    assert(strcmp(three_rails(1, -1).all[0].name, "eth0") == 0);
}

static void damaged_text_is_refused_or_read_back(void)
{
    unsigned seed = 1;
    for (int i = 0; i < 20000; i++) {
        char text[] = "65535,10.1.9.9,fd00:1::7,192.168.1.9", again[TCP_ADDRESS_TEXT_BYTES];
        for (int damage = rand_r(&seed) % 3; damage >= 0; damage--)
            text[(size_t)rand_r(&seed) % (sizeof text - 1)] = ",.:09f -"[rand_r(&seed) % 9];
        struct tcp_address first, second;
        if (!tcp_address_parse(&first, text))
            continue;
        assert(first.port == strtol(text, NULL, 10));
        tcp_address_format(&first, again, sizeof again);
        assert(tcp_address_parse(&second, again) && memcmp(&first, &second, sizeof first) == 0);
    }
}

int main(void)
{
    lists_pick_interfaces();
    shared_subnets_come_first_and_own_addresses_last();
    rails_are_interfaces_of_one_grade_with_subnets_of_their_own();
    a_pair_starts_with_the_lower_ends_nearest_rail();
    damaged_text_is_refused_or_read_back();
    return 0;
}
