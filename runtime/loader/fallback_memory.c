/* Staging, uniform and pinned blocks from ordinary memory, for a plugin that has only storage. */
#include "loader/fallback.h"

#include "base/error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    HOST_ALIGNMENT = 64
};

static void host_properties(void *device, gpumem_kind kind, gpumem_memory_properties *out)
{
    (void)device;
    (void)kind;
    long pages = sysconf(_SC_PHYS_PAGES);
    if (pages > 0)
        out->capacity = (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE);
    out->alignment = HOST_ALIGNMENT;
    out->max_block = PTRDIFF_MAX;
}

static gpumem_status host_allocate(void *device, gpumem_block *block)
{
    const driver *plugin = device;
    void *memory;
    if (posix_memalign(&memory, HOST_ALIGNMENT, (size_t)block->size) != 0)
        return FAIL(GPUMEM_ERROR_OUT_OF_MEMORY, "the host has no room for %" PRIu64 " bytes",
                    block->size);
    block->state = memory;
    block->handle = (uintptr_t)memory;
    block->address = plugin->info.capabilities & GPUMEM_DEVICE_ADDRESSES ? block->handle : 0;
    return GPUMEM_OK;
}

static void host_free(void *device, gpumem_block *block)
{
    (void)device;
    free(block->state);
}

static gpumem_status host_map(void *device, const gpumem_block *block, void **out)
{
    (void)device;
    *out = block->state;
    return GPUMEM_OK;
}

const gpumem_controller fallback_host_controller = {
    .struct_size = sizeof(gpumem_controller),
    .properties = host_properties,
    .allocate = host_allocate,
    .free = host_free,
    .map = host_map,
};
