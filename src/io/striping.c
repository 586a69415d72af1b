#include "io/striping.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

// From lustre_user.h, which few hosts have.
enum {
    LUSTRE_MAGIC = 0x0bd00bd0,
    LAYOUT_MAGIC = 0x0bd10bd0,
    DELAY_CREATE = O_NOCTTY | O_ASYNC,
    STRIPE_GRAIN = 64 << 10,
    STRIPE_BYTES_MAX = 1 << 30,
    STRIPES_MAX = 2000,
    ANY_TARGET = 0xffff,
};
#define SET_STRIPE _IOW('f', 154, long)

// A size or count of 0 is the folder's default, and a count of -1 takes every target.
struct lustre_layout {
    uint32_t magic, pattern;
    uint64_t object[2];
    uint32_t stripe_bytes;
    uint16_t stripe_count, first_target;
};

static int64_t hint(const struct info *hints, const char *key, int64_t most)
{
    return smaller(info_get_number(hints, key, 0), most);
}

int striping_open_flags(const struct info *hints)
{
    return hint(hints, "striping_unit", 1) || hint(hints, "striping_factor", 1) ? DELAY_CREATE : 0;
}

void striping_apply(int descriptor, const struct info *hints)
{
    struct statfs system;
    if (!striping_open_flags(hints) || fstatfs(descriptor, &system) != 0 || system.f_type != LUSTRE_MAGIC)
        return;
    struct lustre_layout usual = {.magic = LAYOUT_MAGIC, .first_target = ANY_TARGET}, wanted = usual;
    wanted.stripe_bytes = (uint32_t)round_up(hint(hints, "striping_unit", STRIPE_BYTES_MAX), STRIPE_GRAIN);
    wanted.stripe_count = (uint16_t)hint(hints, "striping_factor", STRIPES_MAX);
    if (ioctl(descriptor, SET_STRIPE, &wanted) != 0 && errno != EEXIST && errno != EALREADY)
        ioctl(descriptor, SET_STRIPE, &usual);
}
