// Preloaded, it counts the registrations that reach the adapter's driver, and the payload that is copied.
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

long verbs_registrations, copied_bytes;

enum { HEADER_BYTES_MAX = 200 };

void *memmove(void *to, const void *from, size_t bytes);
void *memmove(void *to, const void *from, size_t bytes)
{
    static __typeof__(memmove) *real;
    if (!real)
        real = (__typeof__(memmove) *)dlsym(RTLD_NEXT, "memmove");
    copied_bytes += bytes > HEADER_BYTES_MAX ? (long)bytes : 0;
    return real(to, from, bytes);
}

void *memcpy(void *to, const void *from, size_t bytes) __attribute__((alias("memmove")));

#define REAL(function) ((__typeof__(function) *)dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), #function))

void *ibv_reg_mr_iova2(void *domain, void *start, size_t bytes, uint64_t address, unsigned access);
void *ibv_reg_mr_iova2(void *domain, void *start, size_t bytes, uint64_t address, unsigned access)
{
    verbs_registrations++;
    return REAL(ibv_reg_mr_iova2)(domain, start, bytes, address, access);
}

void *ibv_reg_mr(void *domain, void *start, size_t bytes, int access);
void *ibv_reg_mr(void *domain, void *start, size_t bytes, int access)
{
    return ibv_reg_mr_iova2(domain, start, bytes, (uintptr_t)start, (unsigned)access);
}
