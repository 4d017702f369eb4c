/* A copy in plain Vulkan, recorded ahead so that only its submission and its run are timed. */
#include "bare_copy.h"

#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) check(call, #call)

enum {
    DEVICE_LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    MAPPABLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT
};

static void check(VkResult result, const char *call)
{
    if (result != VK_SUCCESS) {
        (void)fprintf(stderr, "error %d from %s\n", result, call);
        _Exit(EXIT_FAILURE);
    }
}

/* Vulkan lists a type before those with more properties, so the first match for host memory is not
 * mappable device memory, from which a copy would never cross the bus. */
static uint32_t find_type(VkPhysicalDevice device, uint32_t allowed, VkMemoryPropertyFlags wanted)
{
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(device, &memory);
    for (uint32_t i = 0; i < memory.memoryTypeCount; i++)
        if ((allowed >> i & 1) && (memory.memoryTypes[i].propertyFlags & wanted) == wanted)
            return i;
    return UINT32_MAX;
}

/* On the host if `mapped` is given, and else on the device. */
static VkBuffer create_buffer(const gpumem_vulkan_device *native, uint64_t size, uint64_t **mapped)
{
    VkBufferCreateInfo description = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                      .size = size,
                                      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                               VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkBuffer buffer;
    VkMemoryRequirements needs;
    CHECK(vkCreateBuffer(native->device, &description, NULL, &buffer));
    vkGetBufferMemoryRequirements(native->device, buffer, &needs);
    uint32_t type = find_type(native->physical_device, needs.memoryTypeBits,
                              mapped ? MAPPABLE | CACHED : DEVICE_LOCAL);
    /* Every buffer is promised a device-local type and a coherent one, but not a cached one. */
    if (type == UINT32_MAX)
        type = find_type(native->physical_device, needs.memoryTypeBits, MAPPABLE);
    VkMemoryAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                    .allocationSize = needs.size,
                                    .memoryTypeIndex = type};
    VkDeviceMemory memory;
    CHECK(vkAllocateMemory(native->device, &request, NULL, &memory));
    CHECK(vkBindBufferMemory(native->device, buffer, memory, 0));
    if (mapped) {
        void *pointer;
        CHECK(vkMapMemory(native->device, memory, 0, VK_WHOLE_SIZE, 0, &pointer));
        *mapped = pointer;
    }
    return buffer;
}

static VkCommandBuffer record(VkDevice device, VkCommandPool pool, VkBuffer to, VkBuffer from,
                              uint64_t size)
{
    VkCommandBufferAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = pool,
                                           .commandBufferCount = 1};
    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VkMemoryBarrier written = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                               .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                               .dstAccessMask = VK_ACCESS_TRANSFER_READ_BIT |
                                                VK_ACCESS_TRANSFER_WRITE_BIT |
                                                VK_ACCESS_HOST_READ_BIT};
    VkCommandBuffer commands;
    CHECK(vkAllocateCommandBuffers(device, &request, &commands));
    CHECK(vkBeginCommandBuffer(commands, &begin));
    vkCmdCopyBuffer(commands, from, to, 1, &(VkBufferCopy){.size = size});
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                         VK_PIPELINE_STAGE_TRANSFER_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                         &written, 0, NULL, 0, NULL);
    CHECK(vkEndCommandBuffer(commands));
    return commands;
}

void bare_copy_open(bare_copy *copy, const gpumem_vulkan_device *native, uint64_t size)
{
    copy->native = *native;
    VkBuffer source = create_buffer(native, size, &copy->source);
    VkBuffer destination = create_buffer(native, size, &copy->destination);
    VkBuffer storage = create_buffer(native, size, NULL);
    VkCommandPoolCreateInfo description = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                           .queueFamilyIndex = native->queues[0].family};
    VkCommandPool pool;
    CHECK(vkCreateCommandPool(native->device, &description, NULL, &pool));
    copy->upload = record(native->device, pool, storage, source, size);
    copy->download = record(native->device, pool, destination, storage, size);
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    CHECK(vkCreateFence(native->device, &fence, NULL, &copy->fence));
}

void bare_copy_run(const bare_copy *copy, VkCommandBuffer commands)
{
    const gpumem_vulkan_device *native = &copy->native;
    VkQueue queue = native->queues[0].queue;
    VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .commandBufferCount = 1,
                           .pCommandBuffers = &commands};
    if (native->lock_queue)
        native->lock_queue(native->lock_context, queue);
    CHECK(vkQueueSubmit(queue, 1, &submit, copy->fence));
    if (native->lock_queue)
        native->unlock_queue(native->lock_context, queue);
    CHECK(vkWaitForFences(native->device, 1, &copy->fence, VK_TRUE, UINT64_MAX));
    CHECK(vkResetFences(native->device, 1, &copy->fence));
}
