// Preloaded, it counts the registrations that reach the adapter's driver.
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

long verbs_registrations;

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
