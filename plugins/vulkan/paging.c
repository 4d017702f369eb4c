/* Paging through sparse binding: a range is a sparse VkBuffer, and a page a VkDeviceMemory. */
#include "device.h"
#include "memory_types.h"

#include <inttypes.h>
#include <stdlib.h>

/* Their list is on the stack, since pages go back just when memory is short. */
#define UNBINDS_A_CALL 256

/* Residency lets a range be used while parts are unbound, and aliasing lets a page be in several.
 */
#define RANGE_FLAGS                                                                                \
    (VK_BUFFER_CREATE_SPARSE_BINDING_BIT | VK_BUFFER_CREATE_SPARSE_RESIDENCY_BIT |                 \
     VK_BUFFER_CREATE_SPARSE_ALIASED_BIT)

static gpumem_status go_without(const struct vulkan_device *device, const char *reason)
{
    device->services->log(device->services, GPUMEM_LOG_INFO, "%s does not page: %s",
                          device->physical.properties.deviceName, reason);
    return GPUMEM_OK;
}

gpumem_status vulkan_paging_open(struct vulkan_device *device)
{
    const struct vulkan_physical *physical = &device->physical;
    if (!(device->native.features & GPUMEM_VULKAN_SPARSE_BUFFERS))
        return go_without(device, "it has no sparse aliased buffers");
    if (!device->bind_queue)
        return go_without(device, "none of the queues can bind sparse memory");
    uint64_t share = physical->properties.limits.sparseAddressSpaceSize / VULKAN_RANGES_THAT_FIT;
    device->max_range = vulkan_least(physical->max_buffer, share) & ~(VULKAN_PAGE_UNIT - 1);
    if (!device->max_range || physical->max_allocation < VULKAN_PAGE_UNIT)
        return go_without(device, "its limits are smaller than a page");

    VkMemoryRequirements needs;
    gpumem_status status = vulkan_buffer_probe(device, VULKAN_PAGE_UNIT, RANGE_FLAGS, &needs);
    if (status == GPUMEM_ERROR_DEVICE_LOST)
        return status;
    if (status)
        return go_without(device, "it refused a sparse buffer");
    if (needs.alignment > VULKAN_PAGE_UNIT)
        return go_without(device, "its sparse blocks are larger than a page");
    const VkMemoryType *types = physical->memory.memoryTypes;
    device->page_type =
        vulkan_type_choose(&physical->memory, GPUMEM_KIND_STORAGE, needs.memoryTypeBits);
    if (device->page_type == VULKAN_NO_TYPE ||
        types[device->page_type].heapIndex != types[device->types[GPUMEM_KIND_STORAGE]].heapIndex)
        return go_without(device, "sparse buffers cannot use its storage heap");

    VkFenceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    VkFence fence = VK_NULL_HANDLE;
    status = VULKAN_CALL(device, vkCreateFence, device->handle, &info, NULL, &fence);
    if (!status)
        device->bind_fence = fence;
    return status;
}

/* Passing sparseAddressSpaceSize is undefined, not an error that the driver must report. */
static gpumem_status charge_addresses(struct vulkan_device *device, uint64_t size)
{
    uint64_t limit = device->physical.properties.limits.sparseAddressSpaceSize;
    pthread_mutex_lock(&device->lock);
    uint64_t room = limit - device->sparse_bytes;
    if (size <= room)
        device->sparse_bytes += size;
    pthread_mutex_unlock(&device->lock);
    if (size > room)
        return VULKAN_FAIL(device->services, GPUMEM_ERROR_OUT_OF_MEMORY,
                           "%" PRIu64
                           " bytes of sparseAddressSpaceSize are left, too few for %" PRIu64,
                           room, size);
    return GPUMEM_OK;
}

static void refund_addresses(struct vulkan_device *device, uint64_t size)
{
    pthread_mutex_lock(&device->lock);
    device->sparse_bytes -= size;
    pthread_mutex_unlock(&device->lock);
}

/* Offsets in the range are whole pages, but Vulkan aligns its address only to a sparse block, and
 * gives no way to ask for more. */
static gpumem_status reserve(void *state, gpumem_block *range)
{
    struct vulkan_device *device = state;
    gpumem_status status = charge_addresses(device, range->size);
    if (status)
        return status;
    struct vulkan_buffer *buffer = NULL;
    status = vulkan_buffer_reserve(device, range->size, RANGE_FLAGS, &buffer);
    if (status)
        refund_addresses(device, range->size);
    else
        vulkan_block_set(range, buffer);
    return status;
}

static void unreserve(void *state, gpumem_block *range)
{
    vulkan_buffer_destroy(state, range->state);
    refund_addresses(state, range->size);
}

static gpumem_status create_page(void *state, gpumem_kind kind, gpumem_page *page)
{
    struct vulkan_device *device = state;
    struct vulkan_memory memory;
    (void)kind;
    gpumem_status status = vulkan_memory_allocate(device, device->page_type, page->size, &memory);
    if (!status)
        page->handle = (uint64_t)memory.handle;
    return status;
}

static void destroy_page(void *state, gpumem_kind kind, const gpumem_page *page)
{
    struct vulkan_device *device = state;
    (void)kind;
    vulkan_memory_free(device, &(struct vulkan_memory){(VkDeviceMemory)page->handle,
                                                       device->page_type, page->size});
}

/* Holds bind_lock. The bind was queued, so it must be seen through even if the wait fails. */
static gpumem_status await_bind(struct vulkan_device *device)
{
    gpumem_status status = VULKAN_CALL(device, vkWaitForFences, device->handle, 1,
                                       &device->bind_fence, VK_TRUE, UINT64_MAX);
    if (!status || status == GPUMEM_ERROR_DEVICE_LOST)
        return status;
    vulkan_queue_lock(device, device->bind_queue);
    status = VULKAN_CALL(device, vkQueueWaitIdle, device->bind_queue->handle);
    vulkan_queue_unlock(device, device->bind_queue);
    return status;
}

/* Binds are not ordered against submits, so the host waits for each. */
static gpumem_status bind(struct vulkan_device *device, const gpumem_block *range,
                          const VkSparseMemoryBind *binds, size_t count)
{
    VkSparseBufferMemoryBindInfo buffer = {(VkBuffer)range->handle, (uint32_t)count, binds};
    VkBindSparseInfo info = {
        .sType = VK_STRUCTURE_TYPE_BIND_SPARSE_INFO, .bufferBindCount = 1, .pBufferBinds = &buffer};
    pthread_mutex_lock(&device->bind_lock);
    gpumem_status status =
        VULKAN_CALL(device, vkResetFences, device->handle, 1, &device->bind_fence);
    if (!status) {
        vulkan_queue_lock(device, device->bind_queue);
        status = VULKAN_CALL(device, vkQueueBindSparse, device->bind_queue->handle, 1, &info,
                             device->bind_fence);
        vulkan_queue_unlock(device, device->bind_queue);
    }
    if (!status)
        status = await_bind(device);
    pthread_mutex_unlock(&device->bind_lock);
    return status;
}

/* Gives the offset at which the pages end. */
static uint64_t list_binds(VkSparseMemoryBind *binds, uint64_t offset, const gpumem_page *pages,
                           size_t count, bool with_memory)
{
    for (size_t i = 0; i < count; i++) {
        binds[i] = (VkSparseMemoryBind){.resourceOffset = offset,
                                        .size = pages[i].size,
                                        .memory = with_memory ? (VkDeviceMemory)pages[i].handle
                                                              : VK_NULL_HANDLE};
        offset += pages[i].size;
    }
    return offset;
}

static gpumem_status map(void *state, const gpumem_block *range, uint64_t offset,
                         const gpumem_page *pages, size_t count)
{
    struct vulkan_device *device = state;
    VkSparseMemoryBind *binds = calloc(count, sizeof *binds);
    if (!binds)
        return VULKAN_NO_HOST_MEMORY(device->services, "a list of pages");
    list_binds(binds, offset, pages, count, true);
    gpumem_status status = bind(device, range, binds, count);
    free(binds);
    return status;
}

/* A binding that could not be removed does no harm: nothing uses the place, its memory may still be
 * freed, and the next bind there replaces it. */
static void unmap(void *state, const gpumem_block *range, uint64_t offset, const gpumem_page *pages,
                  size_t count)
{
    struct vulkan_device *device = state;
    VkSparseMemoryBind binds[UNBINDS_A_CALL];
    for (size_t done = 0; done < count; done += UNBINDS_A_CALL) {
        size_t part = count - done < UNBINDS_A_CALL ? count - done : UNBINDS_A_CALL;
        offset = list_binds(binds, offset, pages + done, part, false);
        if (bind(device, range, binds, part))
            device->services->log(device->services, GPUMEM_LOG_WARNING,
                                  "%zu pages could not be unbound with vkQueueBindSparse", part);
    }
}

const gpumem_paging vulkan_paging = {
    .struct_size = sizeof vulkan_paging,
    .reserve = reserve,
    .unreserve = unreserve,
    .create_page = create_page,
    .destroy_page = destroy_page,
    .map = map,
    .unmap = unmap,
};
