/* The storage controller: plain blocks, and the application's own buffers. */
#include "device.h"
#include "memory_types.h"

#include <inttypes.h>

gpumem_status vulkan_block_allocate(void *state, gpumem_block *block)
{
    struct vulkan_device *device = state;
    struct vulkan_buffer *buffer = NULL;
    gpumem_status status =
        vulkan_buffer_allocate(device, device->types[block->kind], block->size, &buffer);
    if (status == GPUMEM_ERROR_OUT_OF_MEMORY && block->kind == GPUMEM_KIND_UNIFORM &&
        device->uniform_overflow_type != VULKAN_NO_TYPE)
        status =
            vulkan_buffer_allocate(device, device->uniform_overflow_type, block->size, &buffer);
    if (!status)
        vulkan_block_set(block, buffer);
    return status;
}

void vulkan_block_free(void *state, gpumem_block *block)
{
    vulkan_buffer_destroy(state, block->state);
}

/* Vulkan cannot say what usage a buffer has, and asking for the address of one without
 * SHADER_DEVICE_ADDRESS is undefined. So only the plugin's own buffers come with an address. */
static gpumem_status import(void *state, gpumem_block *block)
{
    struct vulkan_device *device = state;
    VkBuffer handle = (VkBuffer)block->handle;
    uint64_t size = 0;
    if (!vulkan_buffer_find(device, handle, &size, &block->address)) {
        VkMemoryRequirements needs;
        device->call.vkGetBufferMemoryRequirements(device->handle, handle, &needs);
        size = needs.size;
    }
    if (block->size > size)
        return VULKAN_FAIL(device->services, GPUMEM_ERROR_INVALID_ARGUMENT,
                           "the imported part ends at %" PRIu64
                           ", but the VkBuffer has at most %" PRIu64 " bytes",
                           block->size, size);
    return GPUMEM_OK;
}

const gpumem_controller vulkan_storage = {
    .struct_size = sizeof vulkan_storage,
    .properties = vulkan_memory_properties,
    .allocate = vulkan_block_allocate,
    .free = vulkan_block_free,
    .import = import,
};
