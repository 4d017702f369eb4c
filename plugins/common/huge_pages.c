/* Host memory that is ready to be page-locked. */
#include "huge_pages.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Linux has had it since 6.1, and the C library's headers may be older. */
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define HUGE_PAGE ((size_t)2 << 20)
#define ALWAYS_SPARE (UINT64_C(64) << 20)

/* Touching more than this would end in the kernel killing a process, where the driver might just
 * have refused. */
static uint64_t available_bytes(void)
{
    static const char key[] = "MemAvailable:";
    uint64_t bytes = UINT64_MAX;
    char line[128];
    FILE *file = fopen("/proc/meminfo", "re");
    while (file && bytes == UINT64_MAX && fgets(line, sizeof line, file))
        if (strncmp(line, key, sizeof key - 1) == 0)
            bytes = strtoull(line + sizeof key - 1, NULL, 10) << 10;
    if (file)
        (void)fclose(file);
    return bytes;
}

/* Most systems give shared memory only small pages when it faults. They still collapse it into a
 * huge page on request, once some of it is present, and that is far quicker than the other faults.
 */
static void touch(void *base, size_t index)
{
    char *huge_page = (char *)base + index * HUGE_PAGE;
    volatile char *bytes = huge_page;
    size_t step = (size_t)sysconf(_SC_PAGESIZE);
    bytes[0] = 0;
    (void)madvise(huge_page, HUGE_PAGE, MADV_COLLAPSE);
    for (size_t offset = step; offset < HUGE_PAGE; offset += step)
        bytes[offset] = 0;
}

void *huge_pages_map(const gpumem_services *services, uint64_t size)
{
    if (size % HUGE_PAGE || services->struct_size <= offsetof(gpumem_services, run_parallel) ||
        (size > ALWAYS_SPARE && size > available_bytes()))
        return NULL;
    char *reserved = mmap(NULL, size + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserved == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)reserved % HUGE_PAGE;
    /* A fork either copies private memory that is locked, all at once, or makes it copy-on-write,
     * and then the parent's next write moves a page from under the device. Shared memory stays. */
    char *base = mmap(reserved + lead, size, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (base == MAP_FAILED) {
        munmap(reserved, size + HUGE_PAGE);
        return NULL;
    }
    if (lead)
        munmap(reserved, lead);
    munmap(base + size, HUGE_PAGE - lead);
    (void)madvise(base, size, MADV_HUGEPAGE);
    services->run_parallel(services, touch, base, size / HUGE_PAGE);
    return base;
}

void huge_pages_unmap(void *pointer, uint64_t size)
{
    munmap(pointer, size);
}
