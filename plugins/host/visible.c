/* The staging, uniform and pinned controllers: ordinary memory outside the device's capacity. */
#include "device.h"
#include "system.h"

static void visible_properties(void *state, gpumem_kind kind, gpumem_memory_properties *out)
{
    (void)state;
    (void)kind;
    out->capacity = host_system_memory_size();
    out->alignment = HOST_ALIGNMENT;
    out->block_unit = host_system_page_size();
}

static gpumem_status visible_allocate(void *state, gpumem_block *block)
{
    const struct host_device *device = state;
    return host_system_allocate(device->services, block);
}

static void visible_free(void *state, gpumem_block *block)
{
    (void)state;
    host_system_free(block);
}

static gpumem_status visible_map(void *state, const gpumem_block *block, void **out)
{
    (void)state;
    *out = host_pointer(block, 0);
    return GPUMEM_OK;
}

const gpumem_controller host_visible = {
    .struct_size = sizeof host_visible,
    .properties = visible_properties,
    .allocate = visible_allocate,
    .free = visible_free,
    .map = visible_map,
};
