// Stands in front of libfabric, and makes a software provider as demanding as an adapter's may be: it asks
// for registration in every mode and checks it, allows only short transfers, has no room now and then, and
// reports completions out of order. DUNLIN_TEST_LIBFABRIC is the real library's path.
//
// DUNLIN_TEST_MODES is the mr_mode that it demands. Without FI_MR_PROV_KEY, keys have one byte.
// With DUNLIN_TEST_PINNED, no region for remote writes may be longer than that.
// With DUNLIN_TEST_ERRORS, each tagged transfer fails, and that is reported three times, as EFA may do.
// With DUNLIN_TEST_HMEM it takes the memory of the test driver in tests/gpu.
// With DUNLIN_TEST_PROVIDER it poses as that provider, with an entry for each word of DUNLIN_TEST_DOMAINS:
// NAME[,ADDRESS[,SPEED[,FABRIC]]]. All of them run on the real provider's first entry.
//
// At exit it prints its counts, the domains that were opened, how often the rank prepared to sleep, and the
// variables, address vector and event queue with which each endpoint was opened.
#include <assert.h>
#include <dlfcn.h>
#include <netdb.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 6000 };

#define REAL(function)                                                                                       \
    ((__typeof__(function) *)dlsym(dlopen(getenv("DUNLIN_TEST_LIBFABRIC"), RTLD_LAZY), #function))

// Puts a copy in the place of an object's table of operations, so that some can be replaced.
#define UNSHARE(table, original)                                                                             \
    static __typeof__(original) original##_copy;                                                             \
    original##_copy = (original) = *(table);                                                                 \
    (table) = &original##_copy

static struct fi_ops domain_fid_ops;
static struct fi_ops_fabric fabric_ops;
static struct fi_ops_domain domain_ops;
static struct fi_ops_mr mr_ops;
static struct fi_ops_msg msg_ops;
static struct fi_ops_rma rma_ops;
static struct fi_ops_cq cq_ops;
static unsigned seed = 1;
static int modes;
static long reads, writes, refusals, mapped_keys;
static bool key_is_taken[256];
static long registrations, device_registrations;
static long waits;
static struct fi_info *behind_pose;
static char cards[128], variables[1024];

struct region {
    struct fid_mr visible, *real;
    const char *start;
    char *backing; // of a device's memory
    size_t bytes;
    uint64_t access, key;
    bool bound, enabled, refreshed;
};

// A key that is mapped from it is a pointer to a copy.
struct raw_key {
    uint64_t real, base, check;
};

static int region_close(struct fid *fid)
{
    struct region *region = (struct region *)fid;
    int result = fi_close(&region->real->fid);
    key_is_taken[region->key % sizeof key_is_taken] = false;
    free(region);
    return result;
}

static int region_bind(struct fid *fid, struct fid *to, uint64_t flags)
{
    assert(to->fclass == FI_CLASS_EP && flags == 0 && modes & FI_MR_ENDPOINT);
    ((struct region *)fid)->bound = true;
    return 0;
}

static void enable(struct region *region)
{
    region->enabled = true;
    region->visible.key = modes & FI_MR_RAW ? FI_KEY_NOTAVAIL : region->key;
}

static int give_raw_key(const struct region *region, const struct fi_mr_raw_attr *wanted)
{
    struct raw_key raw = {region->key, (uintptr_t)region->start, ~region->key};
    assert(region->enabled && *wanted->key_size >= sizeof raw);
    *wanted->base_addr = raw.base;
    *wanted->key_size = sizeof raw;
    memcpy(wanted->raw_key, &raw, sizeof raw);
    return 0;
}

static int region_control(struct fid *fid, int command, void *argument)
{
    struct region *region = (struct region *)fid;
    if (command == FI_GET_RAW_MR)
        return give_raw_key(region, argument);
    assert(command == FI_REFRESH || (command == FI_ENABLE && region->bound));
    region->refreshed |= command == FI_REFRESH;
    if (command == FI_ENABLE)
        enable(region);
    return 0;
}

static int domain_control(struct fid *fid, int command, void *argument)
{
    if (command == FI_UNMAP_KEY) {
        mapped_keys--;
        free(*(void **)argument);
        return 0;
    }
    assert(fid->fclass == FI_CLASS_DOMAIN && command == FI_MAP_RAW_MR);
    const struct fi_mr_map_raw *map = argument;
    struct raw_key *raw = malloc(sizeof *raw);
    memcpy(raw, map->raw_key, sizeof *raw);
    assert(map->key_size == sizeof *raw && raw->check == ~raw->real && raw->base == map->base_addr);
    *map->key = (uintptr_t)raw;
    mapped_keys++;
    return 0;
}

// A key that the provider picks holds a serial number above the low bits of the region's start.
enum { ADDRESS_BITS = 40 };
static const uint64_t address_mask = (UINT64_C(1) << ADDRESS_BITS) - 1;

static int strict_register(struct fid *domain, const void *start, size_t bytes, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **made, void *context)
{
    static struct fi_ops operations = {
        .size = sizeof operations, .close = region_close, .bind = region_bind, .control = region_control};
    static uint64_t serial;
    registrations++;
    const char *pinned = getenv("DUNLIN_TEST_PINNED");
    assert(bytes > 0 && (modes & FI_MR_PROV_KEY || key < sizeof key_is_taken));
    if (pinned && access & FI_REMOTE_WRITE && bytes > strtoul(pinned, NULL, 10))
        return -FI_ENOMEM;
    if (modes & FI_MR_PROV_KEY)
        key = ++serial << ADDRESS_BITS | ((uintptr_t)start & address_mask);
    else if (key_is_taken[key])
        return -FI_ENOKEY;
    key_is_taken[key % sizeof key_is_taken] = true;
    struct region *region = malloc(sizeof *region);
    *region = (struct region){.visible = {{FI_CLASS_MR, context, &operations}, region, FI_KEY_NOTAVAIL},
                              .start = start,
                              .bytes = bytes,
                              .access = access,
                              .key = key};
    if (!(modes & FI_MR_ENDPOINT))
        enable(region);
    *made = &region->visible;
    return mr_ops.reg(domain, start, bytes, access, offset, key, flags, &region->real, context);
}

static int register_device_memory(struct fid *domain, const struct fi_mr_attr *attributes, uint64_t flags,
                                  struct fid_mr **made)
{
    char *(*backing_of)(const void *, size_t) =
        dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "test_driver_backing");
    const struct iovec *memory = attributes->mr_iov;
    char *backing = backing_of(memory->iov_base, memory->iov_len);
    assert(attributes->iface == FI_HMEM_CUDA && backing);
    device_registrations++;
    int result = strict_register(domain, backing, memory->iov_len, attributes->access, 0,
                                 attributes->requested_key, flags, made, NULL);
    if (result == 0) {
        ((struct region *)*made)->start = memory->iov_base;
        ((struct region *)*made)->backing = backing;
    }
    return result;
}

static void *reachable(void *start, const struct region *region)
{
    return region && region->backing ? region->backing + ((char *)start - region->start) : start;
}

static void translate(uint64_t *address, uint64_t *key)
{
    if (modes & FI_MR_RAW) {
        const struct raw_key *raw = NULL;
        memcpy(&raw, key, sizeof *key);
        assert(raw->check == ~raw->real);
        *key = raw->real;
    }
    if (modes & FI_MR_VIRT_ADDR)
        *address = (*address - *key) & address_mask;
}

static void check_local_memory(const char *start, size_t bytes, const struct region *region, uint64_t access)
{
    assert(region && region->enabled && region->access & access);
    assert(region->refreshed || !(modes & FI_MR_MMU_NOTIFY));
    assert(start >= region->start && start + bytes <= region->start + region->bytes);
}

static bool has_room(const void *start, size_t bytes, const struct region *region, uint64_t access)
{
    assert(bytes <= LONGEST || behind_pose);
    if (modes & FI_MR_LOCAL)
        check_local_memory(start, bytes, region, access);
    bool refuses = rand_r(&seed) % 4 == 0;
    refusals += refuses;
    return !refuses;
}

static ssize_t strict_send(struct fid_ep *ep, const void *from, size_t bytes, void *region, fi_addr_t to,
                           void *context)
{
    return has_room(from, bytes, region, FI_SEND) ? msg_ops.send(ep, from, bytes, NULL, to, context)
                                                  : -FI_EAGAIN;
}

static ssize_t strict_receive(struct fid_ep *ep, void *to, size_t bytes, void *region, fi_addr_t from,
                              void *context)
{
    return has_room(to, bytes, region, FI_RECV) ? msg_ops.recv(ep, to, bytes, NULL, from, context)
                                                : -FI_EAGAIN;
}

static ssize_t strict_read(struct fid_ep *ep, void *to, size_t bytes, void *region, fi_addr_t from,
                           uint64_t address, uint64_t key, void *context)
{
    translate(&address, &key);
    reads++;
    return has_room(to, bytes, region, FI_READ)
               ? rma_ops.read(ep, reachable(to, region), bytes, NULL, from, address, key, context)
               : -FI_EAGAIN;
}

static ssize_t strict_write(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
    assert(message->iov_count == 1 && message->rma_iov_count == 1 && flags & FI_DELIVERY_COMPLETE);
    if (!has_room(message->msg_iov->iov_base, message->msg_iov->iov_len, message->desc[0], FI_WRITE))
        return -FI_EAGAIN;
    struct fi_rma_iov to = *message->rma_iov;
    struct fi_msg_rma real = *message;
    translate(&to.addr, &to.key);
    real.rma_iov = &to;
    real.desc = NULL;
    writes++;
    return rma_ops.writemsg(ep, &real, flags);
}

static struct {
    struct fid_cq *queue;
    void *context;
    long reports_left;
} failed;

static ssize_t failing_completions(struct fid_cq *queue, void *to, size_t capacity)
{
    struct fi_cq_msg_entry *entry = to;
    if (failed.reports_left > 0)
        return queue == failed.queue ? -FI_EAVAIL : -FI_EAGAIN;
    ssize_t count = cq_ops.read(queue, entry, capacity > 0);
    if (count != 1 || !(entry->flags & FI_TAGGED))
        return count;
    failed.queue = queue;
    failed.context = entry->op_context;
    failed.reports_left = 3;
    return -FI_EAVAIL;
}

static ssize_t repeated_error(struct fid_cq *queue, struct fi_cq_err_entry *error, uint64_t flags)
{
    if (failed.reports_left == 0)
        return cq_ops.readerr(queue, error, flags);
    failed.reports_left--;
    *error = (struct fi_cq_err_entry){.op_context = failed.context, .err = FI_EIO};
    return 1;
}

static ssize_t reversed_completions(struct fid_cq *queue, void *to, size_t capacity)
{
    struct fi_cq_msg_entry *entries = to;
    ssize_t count = cq_ops.read(queue, to, capacity);
    for (ssize_t i = 0; i < count / 2; i++) {
        struct fi_cq_msg_entry first = entries[i];
        entries[i] = entries[count - 1 - i];
        entries[count - 1 - i] = first;
    }
    return count;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **queue,
                      void *context)
{
    int result = domain_ops.cq_open(domain, attributes, queue, context);
    assert(result == 0);
    UNSHARE((*queue)->ops, cq_ops);
    (*queue)->ops->read = getenv("DUNLIN_TEST_ERRORS") ? failing_completions : reversed_completions;
    (*queue)->ops->readerr = repeated_error;
    return result;
}

static struct fi_info *lenient(const struct fi_info *strict)
{
    struct fi_info *info = REAL(fi_dupinfo)(behind_pose ? behind_pose : strict);
    info->caps &= ~FI_HMEM;
    info->domain_attr->mr_mode = 0;
    info->domain_attr->mr_key_size = sizeof(uint64_t);
    info->ep_attr->max_msg_size = 1 << 20;
    return info;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context)
{
    const char *names[] = {"FI_OPX_UUID",   "FI_PSM2_UUID",  "FI_PSM3_UUID",        "FI_OPX_HFI_SELECT",
                           "PSM2_MULTI_EP", "PSM3_MULTI_EP", "FI_CXI_RX_MATCH_MODE"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (getenv(names[i]))
            snprintf(variables + strlen(variables), sizeof variables - strlen(variables), " %s=%s", names[i],
                     getenv(names[i]));
    int result = domain_ops.endpoint(domain, lenient(info), ep, context);
    assert(result == 0);
    UNSHARE((*ep)->msg, msg_ops);
    UNSHARE((*ep)->rma, rma_ops);
    (*ep)->msg->send = strict_send;
    (*ep)->msg->recv = strict_receive;
    (*ep)->rma->read = strict_read;
    (*ep)->rma->writemsg = strict_write;
    return result;
}

static int open_addresses(struct fid_domain *domain, struct fi_av_attr *attributes, struct fid_av **vector,
                          void *context)
{
    if (attributes->type == FI_AV_MAP)
        snprintf(variables + strlen(variables), sizeof variables - strlen(variables), " FI_AV_MAP");
    return domain_ops.av_open(domain, attributes, vector, context);
}

static int open_events(struct fid_fabric *fabric, struct fi_eq_attr *attributes, struct fid_eq **queue,
                       void *context)
{
    snprintf(variables + strlen(variables), sizeof variables - strlen(variables), " fi_eq_open");
    return fabric_ops.eq_open(fabric, attributes, queue, context);
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    int result = fabric_ops.domain(fabric, lenient(info), domain, context);
    assert(result == 0);
    UNSHARE((*domain)->ops, domain_ops);
    UNSHARE((*domain)->mr, mr_ops);
    UNSHARE((*domain)->fid.ops, domain_fid_ops);
    (*domain)->fid.ops->control = domain_control;
    (*domain)->ops->av_open = open_addresses;
    (*domain)->ops->cq_open = open_queue;
    (*domain)->ops->endpoint = open_endpoint;
    (*domain)->mr->reg = strict_register;
    (*domain)->mr->regattr = register_device_memory;
    snprintf(cards + strlen(cards), sizeof cards - strlen(cards), " %s", info->domain_attr->name);
    return result;
}

static int count_wait(struct fid_fabric *fabric, struct fid **queues, int count)
{
    waits++;
    return fabric_ops.trywait(fabric, queues, count);
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context)
{
    int result = REAL(fi_fabric)(behind_pose ? behind_pose->fabric_attr : attributes, fabric, context);
    assert(result == 0);
    UNSHARE((*fabric)->ops, fabric_ops);
    (*fabric)->ops->domain = open_domain;
    (*fabric)->ops->eq_open = open_events;
    (*fabric)->ops->trywait = count_wait;
    return result;
}

static struct fi_info *posed_entry(const char *provider, const char *word)
{
    char name[64] = "", address[64] = "127.0.0.1", speed[16] = "100", fabric[64] = "IB-0xfe80000000000000";
    struct addrinfo *parsed = NULL;
    sscanf(word, "%63[^,],%63[^,],%15[^,],%63s", name, address, speed, fabric);
    int result = getaddrinfo(address, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &parsed);
    assert(result == 0);
    struct fi_info *entry = REAL(fi_dupinfo)(behind_pose);
    entry->fabric_attr->prov_name = strdup(provider);
    entry->fabric_attr->name = strdup(fabric);
    entry->domain_attr->name = strdup(name);
    entry->ep_attr->max_msg_size = 1 << 20;
    entry->src_addrlen = parsed->ai_addrlen;
    entry->src_addr = memcpy(malloc(parsed->ai_addrlen), parsed->ai_addr, parsed->ai_addrlen);
    freeaddrinfo(parsed);
    // As verbs does before 2.4, it names the device and not its place on the bus.
    entry->nic = calloc(1, sizeof *entry->nic);
    entry->nic->device_attr = calloc(1, sizeof *entry->nic->device_attr);
    entry->nic->device_attr->name = strndup(name, strcspn(name, "-"));
    entry->nic->link_attr = calloc(1, sizeof *entry->nic->link_attr);
    entry->nic->link_attr->speed = strtoul(speed, NULL, 10);
    return entry;
}

// Like EFA, it has local memory registered if the caller offers that.
static struct fi_info *pose(struct fi_info *real, const struct fi_info *hints)
{
    const char *provider = getenv("DUNLIN_TEST_PROVIDER"), *domains = getenv("DUNLIN_TEST_DOMAINS");
    if (!provider || !domains || !real)
        return real;
    struct fi_info *list = NULL, **end = &list;
    char *words = strdup(domains), *rest = words;
    behind_pose = real;
    for (const char *word; (word = strsep(&rest, " ")); end = &(*end)->next) {
        *end = posed_entry(provider, word);
        (*end)->domain_attr->mr_mode |= hints->domain_attr->mr_mode & FI_MR_LOCAL;
    }
    free(words);
    return list;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **info)
{
    const char *demanded = getenv("DUNLIN_TEST_MODES");
    modes = demanded ? (int)strtol(demanded, NULL, 10) : 0;
    *info = NULL;
    assert(hints->tx_attr->op_flags & hints->rx_attr->op_flags & FI_COMPLETION); // or opx reports no read
    assert(version == REAL(fi_version)() || version >= FI_VERSION(1, 18));       // or EFA imitates reads
    if ((hints->domain_attr->mr_mode & modes) != modes ||
        (hints->caps & FI_HMEM && !getenv("DUNLIN_TEST_HMEM")))
        return -FI_ENODATA;
    struct fi_info *asked = REAL(fi_dupinfo)(hints);
    asked->domain_attr->mr_mode = 0;
    asked->caps &= ~FI_HMEM;
    int result = REAL(fi_getinfo)(version, node, service, flags, asked, info);
    for (struct fi_info *each = *info; each; each = each->next) {
        each->domain_attr->mr_mode = modes;
        each->domain_attr->mr_key_size = modes & FI_MR_PROV_KEY ? sizeof(uint64_t) : 1;
        each->ep_attr->max_msg_size = LONGEST;
        each->caps |= hints->caps & FI_HMEM;
    }
    *info = pose(*info, hints);
    return result;
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return REAL(fi_dupinfo)(info);
}

void fi_freeinfo(struct fi_info *info)
{
    if (!behind_pose) // libfabric can free only a `nic` of its own making
        REAL(fi_freeinfo)(info);
}

uint32_t fi_version(void)
{
    return REAL(fi_version)();
}

const char *fi_strerror(int errnum)
{
    return REAL(fi_strerror)(errnum);
}

__attribute__((destructor)) static void report(void)
{
    printf("strict: %ld reads, %ld writes, %ld refusals, %ld keys left, %ld of device memory among %ld "
           "registrations on%s; %ld waits;%s\n",
           reads, writes, refusals, mapped_keys, device_registrations, registrations, cards, waits,
           variables);
}
