/* The staging, uniform and pinned controllers: page-locked host memory that kernels can address. */
#include "device.h"

#include <unistd.h>

static void visible_properties(void *state, gpumem_kind kind, gpumem_memory_properties *out)
{
    const struct gpu_device *device = state;
    long pages = sysconf(_SC_PHYS_PAGES);
    (void)kind;
    out->capacity = pages > 0 ? (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
    out->alignment = GPU_ALIGNMENT;
    out->block_unit = device->block_unit;
}

static gpumem_status visible_allocate(void *state, gpumem_block *block)
{
    const struct gpu_device *device = state;
    struct gpu_scope scope = gpu_enter(device);
    if (gpu_ok(&scope))
        scope.result = device->driver->allocate_host(block->size, &block->state);
    if (gpu_ok(&scope)) {
        scope.result = device->driver->host_address(block->state, &block->address);
        if (!gpu_ok(&scope))
            gpu_warn(device, device->driver->free_host(block->state));
    }
    block->handle = block->address;
    return gpu_leave(&scope);
}

static void visible_free(void *state, gpumem_block *block)
{
    const struct gpu_device *device = state;
    struct gpu_scope scope = gpu_enter(device);
    if (gpu_ok(&scope))
        scope.result = device->driver->free_host(block->state);
    gpu_leave_with_warning(&scope);
}

static gpumem_status visible_map(void *state, const gpumem_block *block, void **out)
{
    (void)state;
    *out = block->state;
    return GPUMEM_OK;
}

const gpumem_controller gpu_visible = {
    .struct_size = sizeof gpu_visible,
    .properties = visible_properties,
    .allocate = visible_allocate,
    .free = visible_free,
    .map = visible_map,
};
