/* gpumem beside an application's own Vulkan code. Applications link libgpumem alone.
 *
 * On this backend work counts as queued once it is submitted, and an application submits to a
 * stream only through gpumem_vulkan_submit. So hold a buffer until the command buffer that uses it
 * has been submitted. */
#ifndef GPUMEM_VULKAN_H
#define GPUMEM_VULKAN_H

#include <gpumem/buffer.h>
#include <gpumem/device.h>
#include <gpumem/stream.h>

#include <vulkan/vulkan_core.h>

#define GPUMEM_VULKAN_EXTENSION "gpumem.vulkan"

/* What was enabled when the VkDevice was created. */
enum {
    GPUMEM_VULKAN_TIMELINE_SEMAPHORE = 1 << 0, /* required */
    GPUMEM_VULKAN_BUFFER_DEVICE_ADDRESS = 1 << 1,
    /* All of sparseBinding, sparseResidencyBuffer and sparseResidencyAliased. Paging also needs a
     * queue that can bind. */
    GPUMEM_VULKAN_SPARSE_BUFFERS = 1 << 2,
    GPUMEM_VULKAN_MEMORY_BUDGET = 1 << 3 /* VK_EXT_memory_budget */
};

typedef struct gpumem_vulkan_queue {
    VkQueue queue;
    uint32_t family;
} gpumem_vulkan_queue;

/* What gpumem_device_wrap takes for the backend "vulkan". The instance and the device are of Vulkan
 * 1.2 or later, and outlive the gpumem device. The struct and its array are copied. */
typedef struct gpumem_vulkan_device {
    size_t struct_size;
    VkInstance instance;
    VkPhysicalDevice physical_device;
    VkDevice device;
    PFN_vkGetInstanceProcAddr get_instance_proc_addr; /* NULL for that of libvulkan.so.1 */
    uint32_t features;                                /* GPUMEM_VULKAN_ flags */
    VkBufferUsageFlags extra_usage;                   /* added to every buffer's usage */
    /* At least one. Streams run on those of the first one's family, and share them if there are
     * more streams than queues. A queue of another family serves only to bind sparse memory. */
    uint32_t queue_count;
    const gpumem_vulkan_queue *queues;
    /* Both or neither. gpumem calls them around each of its calls on a queue, for an application
     * that also uses the queue by itself. They must not call gpumem. */
    void (*lock_queue)(void *context, VkQueue queue);
    void (*unlock_queue)(void *context, VkQueue queue);
    void *lock_context;
} gpumem_vulkan_device;

typedef struct gpumem_vulkan_extension {
    size_t struct_size;
    gpumem_status (*get_device)(void *device_state, gpumem_vulkan_device *out);
    gpumem_status (*submit)(void *stream_state, uint32_t count, const VkSubmitInfo *submits,
                            VkFence fence);
    gpumem_status (*fence_semaphore)(void *stream_state, uint64_t fence_value,
                                     VkSemaphore *semaphore, uint64_t *value);
} gpumem_vulkan_extension;

/* The calls below are UNSUPPORTED for objects of another backend. */

static inline const gpumem_vulkan_extension *gpumem_vulkan_table(gpumem_device *device)
{
    return (const gpumem_vulkan_extension *)gpumem_device_extension(device, GPUMEM_VULKAN_EXTENSION,
                                                                    1);
}

/* The handles of a device that gpumem opened or wrapped, valid while it is open. Take the lock that
 * comes with them before you use one of the queues yourself. */
static inline gpumem_status gpumem_vulkan_get_device(gpumem_device *device,
                                                     gpumem_vulkan_device *out)
{
    const gpumem_vulkan_extension *vulkan = gpumem_vulkan_table(device);
    if (!vulkan)
        return device ? GPUMEM_ERROR_UNSUPPORTED : GPUMEM_ERROR_INVALID_ARGUMENT;
    return vulkan->get_device(gpumem_device_state(device), out);
}

/* vkQueueSubmit in stream order: the commands see what the stream's earlier work wrote, and its
 * later work and the host see what they write. Command buffers are of the first queue's family.
 * `fence` may be VK_NULL_HANDLE. A batch may wait for a timeline value that another stream signals
 * later. It occupies a VkQueue until it completes, and other streams use the remaining ones. */
static inline gpumem_status gpumem_vulkan_submit(gpumem_stream *stream, uint32_t count,
                                                 const VkSubmitInfo *submits, VkFence fence)
{
    const gpumem_vulkan_extension *vulkan = gpumem_vulkan_table(gpumem_stream_device(stream));
    if (!vulkan)
        return stream ? GPUMEM_ERROR_UNSUPPORTED : GPUMEM_ERROR_INVALID_ARGUMENT;
    return vulkan->submit(gpumem_stream_state(stream), count, submits, fence);
}

/* A timeline semaphore and the value at which `fence` is complete, for other queues to wait for.
 * The semaphore lasts while the fence's stream is held. A zeroed fence gives VK_NULL_HANDLE, as
 * there is nothing to wait for. */
static inline gpumem_status gpumem_vulkan_fence_semaphore(gpumem_fence fence,
                                                          VkSemaphore *semaphore, uint64_t *value)
{
    if (!fence.stream && !fence.value && semaphore && value) {
        *semaphore = VK_NULL_HANDLE;
        *value = 0;
        return GPUMEM_OK;
    }
    const gpumem_vulkan_extension *vulkan = gpumem_vulkan_table(gpumem_stream_device(fence.stream));
    if (!vulkan)
        return fence.stream ? GPUMEM_ERROR_UNSUPPORTED : GPUMEM_ERROR_INVALID_ARGUMENT;
    return vulkan->fence_semaphore(gpumem_stream_state(fence.stream), fence.value, semaphore,
                                   value);
}

/* The buffer's VkBuffer, offset and size. An empty one gives a null descriptor. */
static inline gpumem_status gpumem_vulkan_descriptor(const gpumem_buffer *buffer,
                                                     VkDescriptorBufferInfo *out)
{
    uint64_t handle = 0;
    uint64_t offset = 0;
    gpumem_status status = gpumem_buffer_native(buffer, &handle, out ? &offset : NULL);
    if (status || !out)
        return status;
    if (!gpumem_vulkan_table(gpumem_buffer_device(buffer)))
        return GPUMEM_ERROR_UNSUPPORTED;
    uint64_t size = gpumem_buffer_size(buffer);
    out->buffer = size ? (VkBuffer)handle : VK_NULL_HANDLE; /* NOLINT(performance-no-int-to-ptr) */
    out->offset = size ? offset : 0;
    out->range = size ? size : VK_WHOLE_SIZE;
    return GPUMEM_OK;
}

#endif
