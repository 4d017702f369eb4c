/* Host memory that is ready to be page-locked. */
#include "huge_pages.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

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

static void touch(void *base, size_t index)
{
    volatile char *huge_page = (char *)base + index * HUGE_PAGE;
    size_t step = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t offset = 0; offset < HUGE_PAGE; offset += step)
        huge_page[offset] = 0;
}

void *huge_pages_map(const gpumem_services *services, uint64_t size)
{
    if (size % HUGE_PAGE || services->struct_size <= offsetof(gpumem_services, run_parallel) ||
        (size > ALWAYS_SPARE && size > available_bytes()))
        return NULL;
    char *mapped =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)mapped % HUGE_PAGE;
    char *base = mapped + lead;
    if (lead)
        munmap(mapped, lead);
    munmap(base + size, HUGE_PAGE - lead);
    (void)madvise(base, size, MADV_HUGEPAGE);
    /* After a fork, the parent's first write could move a page from under the device. */
    (void)madvise(base, size, MADV_DONTFORK);
    services->run_parallel(services, touch, base, size / HUGE_PAGE);
    return base;
}

void huge_pages_unmap(void *pointer, uint64_t size)
{
    munmap(pointer, size);
}
