#include "transport/choice.h"

#include <string.h>

const char *const network_names[NETWORKS] = {"TCP", "UCX", "libfabric"};

const struct adapter_kind adapter_kinds[ADAPTERS] = {
    [ADAPTER_RDMA] = {"InfiniBand or RoCE", NETWORK_UCX},
    [ADAPTER_OMNI_PATH] = {"Omni-Path", NETWORK_OFI},
    [ADAPTER_SLINGSHOT] = {"Slingshot", NETWORK_OFI},
    [ADAPTER_EFA] = {"EFA", NETWORK_OFI},
};

enum { TCP = 1 << NETWORK_TCP, UCX = 1 << NETWORK_UCX, OFI = 1 << NETWORK_OFI, REASON_BYTES = 400 };

// ---- Settings

static void quote(struct network_policy *policy, const char *name, const struct name_list *list)
{
    for (int i = 0; i < list->count; i++) {
        size_t used = strlen(policy->text);
        char *end = policy->text + used;
        if (i == 0)
            snprintf(end, sizeof policy->text - used, "%s%s=%s%s", used ? " " : "", name,
                     list->excludes ? "^" : "", list->names[i]);
        else
            snprintf(end, sizeof policy->text - used, ",%s", list->names[i]);
    }
}

static unsigned named_by_btl(const struct name_list *btl)
{
    return (name_list_includes(btl, "tcp") ? TCP : 0) | (name_list_includes(btl, "ofi") ? OFI : 0) |
           (name_list_includes(btl, "uct") || name_list_includes(btl, "openib") ? UCX : 0);
}

// vader is Open MPI 4's name for sm.
static bool allows_shared_memory(const struct name_list *btl)
{
    if (btl->excludes)
        return name_list_allows(btl, "sm") && name_list_allows(btl, "vader");
    return name_list_allows(btl, "sm") || name_list_allows(btl, "vader") || name_list_allows(btl, "smcuda");
}

// As in Open MPI, pml ucx is UCX, pml cm goes by mtl, and pml ob1 goes by btl. Where pml asks for nothing,
// the first of mtl, btl and osc that names a network still allowed decides.
status choice_read_policy(const struct settings *from, struct network_policy *policy)
{
    const struct name_list *pml = &from->pml, *mtl = &from->mtl, *btl = &from->btl;
    *policy = (struct network_policy){0};
    quote(policy, "pml", pml);
    quote(policy, "mtl", mtl);
    quote(policy, "btl", btl);
    quote(policy, "osc", &from->osc);
    bool ob1 = name_list_allows(pml, "ob1"), ucx = name_list_allows(pml, "ucx");
    bool mtl_names_ofi = name_list_includes(mtl, "ofi") || name_list_includes(mtl, "psm2");
    bool cm = name_list_allows(pml, "cm") && (mtl_names_ofi || name_list_allows(mtl, "ofi"));
    if (!ob1 && !ucx && !cm)
        return fail(MPI_ERR_ARG, "no transport fits %s: pml may be ob1, ucx, or cm with mtl ofi",
                    policy->text);
    unsigned by_btl = ob1 ? named_by_btl(btl) : 0;
    policy->allowed =
        by_btl | (ob1 && name_list_allows(btl, "tcp") ? TCP : 0) | (ucx ? UCX : 0) | (cm ? OFI : 0);

    policy->windows_by_ucx = name_list_includes(&from->osc, "ucx") && from->osc.count == 1;
    if (pml->count > 0 && !pml->excludes)
        policy->named = policy->allowed;
    else if (cm && mtl_names_ofi)
        policy->named = OFI;
    else if (by_btl)
        policy->named = by_btl;
    else if (ucx && policy->windows_by_ucx)
        policy->named = UCX;
    if (policy->named)
        policy->allowed = policy->named;
    policy->shared_memory = from->shared_memory && (allows_shared_memory(btl) || !(policy->allowed & TCP));
    return OK;
}

bool choice_insists_on(const struct network_policy *policy, enum network network)
{
    return policy->named & bit(network) && !(policy->allowed & TCP);
}

// The first of the adapters that the network drives, or NULL.
static const char *adapter_for(unsigned adapters, enum network network)
{
    for (enum adapter adapter = 0; adapter < ADAPTERS; adapter++)
        if (adapters & bit(adapter) && adapter_kinds[adapter].network == network)
            return adapter_kinds[adapter].name;
    return NULL;
}

unsigned choice_worth_opening(const struct network_policy *policy, unsigned adapters)
{
    unsigned worth = TCP; // whatever is chosen, it watches for lost peers and reaches other jobs
    for (enum network network = 0; network < NETWORKS; network++)
        if (choice_insists_on(policy, network) ||
            (policy->allowed & bit(network) && adapter_for(adapters, network)))
            worth |= bit(network);
    return worth;
}

// ---- The decision

struct network_finding {
    bool usable;
    const struct network_support *equipped; // some rank that has an adapter for the network
    char reason[REASON_BYTES];
};

static bool is_hindrance(enum network network, const struct network_support *support,
                         const struct network_support *first, char *reason)
{
    const char *note = support->notes[network];
    if (!(support->opened & bit(network)))
        snprintf(reason, REASON_BYTES, note[0] ? "on %s, %s" : "%s has no adapter for it%s", support->host,
                 note);
    else if (network == NETWORK_OFI && strcmp(note, first->notes[network]) != 0)
        snprintf(reason, REASON_BYTES, "%s has provider %s, but %s has %s", first->host,
                 first->notes[network], support->host, note);
    else
        return false;
    return true;
}

static void examine(const struct network_policy *policy, const struct network_support *supports, int count,
                    enum network network, struct network_finding *finding)
{
    *finding = (struct network_finding){0};
    if (!(policy->allowed & bit(network))) {
        snprintf(finding->reason, REASON_BYTES, "ruled out by %s", policy->text);
        return;
    }
    for (int i = 0; i < count && !finding->equipped; i++)
        finding->equipped = adapter_for(supports[i].adapters, network) ? &supports[i] : NULL;
    bool insisted = choice_insists_on(policy, network);
    if (network != NETWORK_TCP && !finding->equipped && !insisted) {
        snprintf(finding->reason, REASON_BYTES, "no host has an adapter for it");
        return;
    }
    for (int i = 0; i < count; i++)
        if (is_hindrance(network, &supports[i], &supports[0], finding->reason))
            return;
    finding->usable = true;
    if (insisted || policy->named == bit(network))
        snprintf(finding->reason, REASON_BYTES, "asked for by %s", policy->text);
    else if (finding->equipped)
        snprintf(finding->reason, REASON_BYTES, "every host has %s",
                 adapter_for(supports[0].adapters, network));
    else
        snprintf(finding->reason, REASON_BYTES, "every host has it");
}

// Omni-Path, Slingshot and EFA come first, since they are fitted only as a cluster's interconnect, whereas
// an RDMA adapter beside them mostly serves storage.
static enum network best_of(const struct network_finding *findings)
{
    if (findings[NETWORK_OFI].usable && (findings[NETWORK_OFI].equipped || !findings[NETWORK_UCX].usable))
        return NETWORK_OFI;
    return findings[NETWORK_UCX].usable ? NETWORK_UCX : NETWORK_TCP;
}

static void explain(const struct network_finding *findings, const struct network_support *first,
                    enum network chosen, FILE *out)
{
    for (enum network network = 0; network < NETWORKS; network++) {
        const struct network_finding *finding = &findings[network];
        const char *outcome = network == chosen ? "chosen" : finding->usable ? "second best" : "not used";
        fprintf(out, "  %-10s %s: %s", network_names[network], outcome, finding->reason);
        if (finding->usable)
            fprintf(out, " (on %s: %s)", first->host, first->notes[network]);
        fputc('\n', out);
    }
}

static status refuse(const struct network_policy *policy, const struct network_finding *findings)
{
    for (enum network network = 0; network < NETWORKS; network++)
        if (policy->named == bit(network))
            return fail(MPI_ERR_OTHER, "%s asks for %s, but %s", policy->text, network_names[network],
                        findings[network].reason);
    return fail(MPI_ERR_OTHER, "no network joins the ranks; TCP: %s; UCX: %s; libfabric: %s",
                findings[NETWORK_TCP].reason, findings[NETWORK_UCX].reason, findings[NETWORK_OFI].reason);
}

status choice_make(const struct network_policy *policy, const struct network_support *supports, int count,
                   FILE *reasons, struct network_choice *choice)
{
    struct network_finding findings[NETWORKS];
    for (enum network network = 0; network < NETWORKS; network++)
        examine(policy, supports, count, network, &findings[network]);
    *choice = (struct network_choice){.network = best_of(findings)};
    if (!findings[choice->network].usable)
        return refuse(policy, findings);
    for (enum network network = 0; network < NETWORKS && choice->network == NETWORK_TCP; network++) {
        const struct network_support *equipped = findings[network].equipped;
        if (equipped)
            snprintf(choice->warning, sizeof choice->warning, "using TCP, though %s has %s; %s: %s",
                     equipped->host, adapter_for(equipped->adapters, network), network_names[network],
                     findings[network].reason);
    }
    // Open MPI runs such a command line, with a network for each.
    if (policy->windows_by_ucx && choice->network != NETWORK_UCX)
        snprintf(choice->warning, sizeof choice->warning,
                 "windows use %s and not UCX, since one network serves the whole job (%s)",
                 network_names[choice->network], policy->text);
    if (reasons) {
        fprintf(reasons, "between hosts: %s\n", network_names[choice->network]);
        explain(findings, &supports[0], choice->network, reasons);
    }
    return OK;
}
