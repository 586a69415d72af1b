// The choice of a network as a table: two hosts' devices, libraries and settings, and what comes of them.
#include "base/memory.h"
#include "base/text.h"
#include "transport/adapters.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The hosts in network/topologies.
#define ETHERNET "ethernet"
#define AMAZON_ETHERNET "amazon-ethernet"
#define SOFT_ROCE "soft-roce"
#define MELLANOX "mellanox"
#define BROADCOM "broadcom-roce"
#define OMNI_PATH "omni-path"
#define CORNELIS "cornelis"
#define SLINGSHOT "slingshot"
#define HPE_SLINGSHOT "hpe-slingshot"
#define EFA "efa"
#define MELLANOX_AND_SLINGSHOT "mellanox-and-slingshot"

struct row {
    const char *topologies[2];
    const char *settings;
    const char *outcome; // found in the reasons, the warning or the error
    const char *second_lacks, *second_provider;
};

#define BOTH(topology)                                                                                       \
    {                                                                                                        \
        topology, topology                                                                                   \
    }
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static const struct row rows[] = {
    {BOTH(ETHERNET), "", "between hosts: TCP"},
    {BOTH(AMAZON_ETHERNET), "", "between hosts: TCP"},
    {BOTH(SOFT_ROCE), "", "between hosts: TCP"},
    {BOTH(MELLANOX), "", "UCX        chosen: every host has InfiniBand or RoCE"},
    {BOTH(BROADCOM), "", "between hosts: UCX"},
    {BOTH(OMNI_PATH), "", "libfabric  chosen: every host has Omni-Path"},
    {BOTH(CORNELIS), "", "libfabric  chosen: every host has Omni-Path"},
    {BOTH(SLINGSHOT), "", "libfabric  chosen: every host has Slingshot"},
    {BOTH(HPE_SLINGSHOT), "", "libfabric  chosen: every host has Slingshot"},
    {BOTH(EFA), "", "libfabric  chosen: every host has EFA"},
    {BOTH(MELLANOX_AND_SLINGSHOT), "", "between hosts: libfabric"},
    {BOTH(MELLANOX_AND_SLINGSHOT), "", "between hosts: UCX", "libfabric"},
    {{MELLANOX_AND_SLINGSHOT, MELLANOX}, "", "between hosts: UCX"},
    {{MELLANOX, ETHERNET}, "", "warning: using TCP, though a has InfiniBand or RoCE; UCX: b has no adapter"},
    {BOTH(MELLANOX), "", "warning: using TCP, though a has InfiniBand or RoCE; UCX: on b, it is missing",
     "UCX"},
    {{OMNI_PATH, EFA},
     "",
     "warning: using TCP, though a has Omni-Path; libfabric: a has provider one, but b has two",
     NULL,
     "two"},
    {BOTH(MELLANOX), "", "between hosts: UCX", "TCP"},
    {BOTH(ETHERNET), "", "error: no network joins the ranks; TCP: on b, it is missing", "TCP"},

    {BOTH(MELLANOX), "pml=ob1", "between hosts: TCP"},
    {BOTH(MELLANOX), "pml=^ucx", "UCX        not used: ruled out by pml=^ucx"},
    {BOTH(MELLANOX), "btl=self,vader,tcp", "TCP        chosen: asked for by btl=self,vader,tcp"},
    {BOTH(MELLANOX), "btl=^openib", "between hosts: UCX"},
    {BOTH(MELLANOX), "btl=self,vader", "between hosts: UCX"},
    {BOTH(MELLANOX), "pml=ob1 btl=self,vader,openib", "between hosts: UCX"},
    {BOTH(MELLANOX), "osc=^ucx", "between hosts: UCX"},
    {BOTH(MELLANOX_AND_SLINGSHOT), "mtl=^ofi", "between hosts: UCX"},
    {BOTH(MELLANOX), "pml=ucx,ob1", "between hosts: UCX"},
    {BOTH(ETHERNET), "pml=ucx,ob1", "between hosts: TCP"},
    {BOTH(ETHERNET), "pml=ucx btl=^openib,vader,self,uct", "between hosts: UCX"},
    {BOTH(ETHERNET), "pml=ucx mtl=ofi", "between hosts: UCX"},
    {BOTH(ETHERNET), "osc=ucx", "between hosts: UCX"},
    {BOTH(MELLANOX), "pml=ob1 osc=ucx", "warning: windows use TCP and not UCX"},
    {BOTH(ETHERNET), "pml=cm mtl=ofi", "between hosts: libfabric"},
    {BOTH(MELLANOX), "mtl=ofi", "between hosts: libfabric"},
    {BOTH(OMNI_PATH), "pml=cm mtl=psm2", "between hosts: libfabric"},
    {BOTH(MELLANOX), "pml=ucx", "error: pml=ucx asks for UCX, but on b, it is missing", "UCX"},
    {BOTH(ETHERNET), "btl=^tcp", "error: no network joins the ranks; TCP: ruled out by btl=^tcp"},
    {BOTH(ETHERNET), "pml=cm mtl=portals4", "error: no transport fits pml=cm mtl=portals4"},
    {BOTH(ETHERNET), "pml=yalla", "error: no transport fits pml=yalla"},
};

static unsigned adapters_of(const char *host)
{
    SCOPED char *path = format_string(TESTS_FOLDER "/network/topologies/%s.xml", host);
    assert(access(path, R_OK) == 0);
    setenv("HWLOC_XMLFILE", path, 1);
    struct adapter_list adapters;
    assert(adapters_find(&adapters) == OK);
    return adapters.kinds;
}

static status read_policy(const char *text, struct network_policy *policy)
{
    for (int i = 0; i < setting_count; i++)
        assert(settings_set(setting_table[i].name, setting_table[i].default_text, NULL) == OK);
    struct strings words = text_split(text, " =");
    for (int i = 0; i < words.count; i += 2)
        assert(settings_set(words.items[i], words.items[i + 1], "the table") == OK);
    strings_free(&words);
    return choice_read_policy(&settings, policy);
}

static status decide(const struct row *row, FILE *out, struct network_choice *choice)
{
    struct network_policy policy;
    struct network_support supports[] = {{.host = "a"}, {.host = "b"}};
    TRY(read_policy(row->settings, &policy));
    for (int host = 0; host < 2; host++) {
        struct network_support *support = &supports[host];
        support->adapters = adapters_of(row->topologies[host]);
        support->opened = choice_worth_opening(&policy, support->adapters);
        for (enum network network = 0; network < NETWORKS; network++) {
            const char *provider = host && row->second_provider ? row->second_provider : "one";
            support->notes[network] = support->opened & bit(network) ? provider : "";
            if (host && row->second_lacks && strcmp(row->second_lacks, network_names[network]) == 0) {
                support->opened &= ~bit(network);
                support->notes[network] = "it is missing";
            }
        }
    }
    return choice_make(&policy, supports, 2, out, choice);
}

static bool holds(const struct row *row)
{
    char said[2048] = "";
    struct network_choice choice = {0};
    FILE *out = fmemopen(said, sizeof said, "w");
    status result = decide(row, out, &choice);
    if (result)
        fprintf(out, "error: %s\n", status_message(result));
    if (choice.warning[0])
        fprintf(out, "warning: %s\n", choice.warning);
    fclose(out);
    if (strstr(said, row->outcome) && !choice.warning[0] == !text_after(row->outcome, "warning"))
        return true;
    fprintf(stderr, "row %td wants \"%s\", and got:\n%s", row - rows, row->outcome, said);
    return false;
}

static bool uses_shared_memory(const char *text)
{
    struct network_policy policy;
    assert(read_policy(text, &policy) == OK);
    return policy.shared_memory;
}

int main(void)
{
    int failures = 0;
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    for (size_t i = 0; i < LENGTH(rows); i++)
        failures += !holds(&rows[i]);
    assert(uses_shared_memory("") && uses_shared_memory("btl=self,sm,tcp") && uses_shared_memory("btl=^tcp"));
    assert(uses_shared_memory("pml=ucx btl=^vader") && uses_shared_memory("pml=ob1 btl=vader,self"));
    assert(!uses_shared_memory("btl=self,tcp") && !uses_shared_memory("btl=^vader"));
    assert(!uses_shared_memory("pml=ucx shared_memory=0"));
    const int nodes[] = {0, 1, 0, 1};
    assert(adapter_choose(nodes, 4, 1, 0) == 1 && adapter_choose(nodes, 4, 1, 1) == 3);
    assert(adapter_choose(nodes, 4, 0, 2) == 0 && adapter_choose(nodes, 4, -1, 6) == 2);
    assert(adapter_choose(nodes, 4, 2, 3) == 3);
    return failures > 0;
}
