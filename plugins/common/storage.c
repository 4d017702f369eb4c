/* The storage controller: the device's own memory. */
#include "device.h"

#include <inttypes.h>

static void storage_properties(void *state, gpumem_kind kind, gpumem_memory_properties *out)
{
    const struct gpu_device *device = state;
    out->flags =
        GPUMEM_MEMORY_PREFER_PITCHED | (device->paging_opt_in ? GPUMEM_MEMORY_PAGING_OPT_IN : 0);
    out->alignment = gpu_alignment(device, kind);
    out->block_unit = GPU_BLOCK_UNIT;
    out->page_unit = device->page_unit;
    if (out->struct_size > offsetof(gpumem_memory_properties, why_not_paged))
        out->why_not_paged = device->why_not_paged;
}

static gpumem_status storage_allocate(void *state, gpumem_block *block)
{
    const struct gpu_device *device = state;
    struct gpu_scope scope = gpu_enter(device);
    if (gpu_ok(&scope))
        scope.result = device->driver->allocate(block->size, &block->address);
    block->handle = block->address;
    return gpu_leave(&scope);
}

static void storage_free(void *state, gpumem_block *block)
{
    const struct gpu_device *device = state;
    struct gpu_scope scope = gpu_enter(device);
    if (gpu_ok(&scope))
        scope.result = device->driver->free(block->address);
    gpu_leave_with_warning(&scope);
}

static gpumem_status storage_import(void *state, gpumem_block *block)
{
    const struct gpu_device *device = state;
    struct gpu_location location = {.memory = GPU_PAGEABLE};

    /* Only the last byte is sure to be in use: the handle may be the start of an address range
     * that has nothing behind it there. */
    if (block->handle != 0 && block->size <= UINT64_MAX - block->handle) {
        struct gpu_scope scope = gpu_enter(device);
        if (gpu_ok(&scope))
            scope.result = device->driver->locate(block->handle + block->size - 1, &location);
        gpumem_status status = gpu_leave(&scope);
        if (status != GPUMEM_OK)
            return status;
    }
    if (location.memory != GPU_DEVICE_MEMORY)
        return device->services->fail(GPUMEM_ERROR_INVALID_ARGUMENT,
                                      "cannot import %" PRIu64 " bytes at %#" PRIx64
                                      ": they are not all device memory",
                                      block->size, block->handle);
    if (location.ordinal != device->ordinal)
        return device->services->fail(GPUMEM_ERROR_INVALID_ARGUMENT,
                                      "cannot import memory of device %d into device %d",
                                      location.ordinal, device->ordinal);
    block->address = block->handle;
    return GPUMEM_OK;
}

gpumem_status gpu_free_memory(void *state, uint64_t *out)
{
    const struct gpu_device *device = state;
    struct gpu_scope scope = gpu_enter(device);
    if (gpu_ok(&scope))
        scope.result = device->driver->free_memory(out);
    return gpu_leave(&scope);
}

const gpumem_controller gpu_storage = {
    .struct_size = sizeof gpu_storage,
    .properties = storage_properties,
    .allocate = storage_allocate,
    .free = storage_free,
    .import = storage_import,
};
