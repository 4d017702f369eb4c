/* The staging, uniform and pinned controllers: page-locked host memory that kernels can address. */
#include "device.h"
#include "huge_pages.h"

#include <stdlib.h>
#include <unistd.h>

struct visible_block {
    void *pointer;
    bool is_ours; /* mapped by us and locked by the driver, not allocated by it */
};

static void visible_properties(void *state, gpumem_kind kind, gpumem_memory_properties *out)
{
    long pages = sysconf(_SC_PHYS_PAGES);
    out->capacity = pages > 0 ? (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
    out->flags = GPUMEM_MEMORY_PREFER_PITCHED;
    out->alignment = gpu_alignment(state, kind);
    out->block_unit = GPU_BLOCK_UNIT;
}

/* The driver faults its own allocation in by small pages on one thread. Huge pages that many
 * threads have touched are locked several times faster. Some systems cannot lock memory that way,
 * and some then give the device another address for it; the driver's own allocation serves those.
 */
static bool lock_our_own(struct gpu_scope *scope, struct visible_block *memory, uint64_t size)
{
    const struct gpu_device *device = scope->device;
    const struct gpu_driver *driver = device->driver;
    void *pointer = driver->lock_host ? huge_pages_map(device->services, size) : NULL;
    if (!pointer)
        return false;
    uint64_t address = 0;
    if (driver->lock_host(pointer, size).code == 0) {
        if (driver->host_address(pointer, &address).code == 0 && address == (uintptr_t)pointer) {
            *memory = (struct visible_block){pointer, true};
            return true;
        }
        gpu_warn(device, driver->unlock_host(pointer));
    }
    huge_pages_unmap(pointer, size);
    return false;
}

static gpumem_status visible_allocate(void *state, gpumem_block *block)
{
    const struct gpu_device *device = state;
    struct visible_block *memory = calloc(1, sizeof *memory);
    if (!memory)
        return device->services->fail(GPUMEM_ERROR_OUT_OF_MEMORY, "no host memory for a block");
    struct gpu_scope scope = gpu_enter(device);
    if (gpu_ok(&scope) && lock_our_own(&scope, memory, block->size)) {
        block->address = (uintptr_t)memory->pointer;
    } else if (gpu_ok(&scope)) {
        scope.result = device->driver->allocate_host(block->size, &memory->pointer);
        if (gpu_ok(&scope))
            scope.result = device->driver->host_address(memory->pointer, &block->address);
        if (!gpu_ok(&scope) && memory->pointer)
            gpu_warn(device, device->driver->free_host(memory->pointer));
    }
    block->handle = block->address;
    if (gpu_ok(&scope))
        block->state = memory;
    else
        free(memory);
    return gpu_leave(&scope);
}

static void visible_free(void *state, gpumem_block *block)
{
    const struct gpu_device *device = state;
    struct visible_block *memory = block->state;
    struct gpu_scope scope = gpu_enter(device);
    if (gpu_ok(&scope))
        scope.result = (memory->is_ours ? device->driver->unlock_host
                                        : device->driver->free_host)(memory->pointer);
    /* Memory that the driver still counts as locked must keep its addresses. */
    if (memory->is_ours &&
        (gpu_ok(&scope) || device->driver->classify(scope.result.code) == GPUMEM_ERROR_DEVICE_LOST))
        huge_pages_unmap(memory->pointer, block->size);
    free(memory);
    gpu_leave_with_warning(&scope);
}

static gpumem_status visible_map(void *state, const gpumem_block *block, void **out)
{
    (void)state;
    *out = ((const struct visible_block *)block->state)->pointer;
    return GPUMEM_OK;
}

const gpumem_controller gpu_visible = {
    .struct_size = sizeof gpu_visible,
    .properties = visible_properties,
    .allocate = visible_allocate,
    .free = visible_free,
    .map = visible_map,
};
