/* gpumem beside an application's own Vulkan code. Applications link libgpumem alone.
 *
 * gpumem learns of your own work in one of two ways. Either you submit it to a stream, with
 * gpumem_vulkan_submit or gpumem_vulkan_submit2. Then hold each buffer until the commands that use
 * it have been submitted. Or you submit it yourself, and a stream follows your timeline semaphore:
 * see gpumem_vulkan_create_stream. */
#ifndef GPUMEM_VULKAN_H
#define GPUMEM_VULKAN_H

#include <gpumem/buffer.h>
#include <gpumem/device.h>
#include <gpumem/resource.h>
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
    GPUMEM_VULKAN_MEMORY_BUDGET = 1 << 3, /* VK_EXT_memory_budget */
    /* VK_KHR_external_memory_fd. <gpumem/share.h> needs it, and paging too. */
    GPUMEM_VULKAN_EXTERNAL_MEMORY_FD = 1 << 4,
    GPUMEM_VULKAN_SYNCHRONIZATION_2 = 1 << 5 /* for gpumem_vulkan_submit2 */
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
    /* There must be at least one queue. Streams run on the queues that are of the same family as
     * the first, and share them if there are more streams than queues. A queue of another family is
     * used only to bind sparse memory. */
    uint32_t queue_count;
    const gpumem_vulkan_queue *queues;
    /* Set both or neither. They are for an application that also uses the queues itself: gpumem
     * calls them before and after each of its own calls on a queue. They must not call gpumem. */
    void (*lock_queue)(void *context, VkQueue queue);
    void (*unlock_queue)(void *context, VkQueue queue);
    void *lock_context;
    /* The rest is read only if struct_size is set. */
    /* Optional: a queue for GPUMEM_VULKAN_STREAM_TRANSFER, which is not among `queues`. */
    gpumem_vulkan_queue transfer_queue;
    /* A bit for each further queue family that uses gpumem's buffers. With these or a transfer
     * queue of another family, the buffers are VK_SHARING_MODE_CONCURRENT. */
    uint32_t shared_families;
} gpumem_vulkan_device;

enum {
    /* Runs on the device's transfer queue if it has one, beside the other streams' work. */
    GPUMEM_VULKAN_STREAM_TRANSFER = 1 << 0
};

typedef struct gpumem_vulkan_stream_options {
    size_t struct_size;
    uint32_t flags; /* GPUMEM_VULKAN_STREAM_ flags */
    /* Optional: the timeline semaphore that your own submissions signal. */
    VkSemaphore follows;
} gpumem_vulkan_stream_options;

/* What will be bound to bare memory, which decides its neighbours: bufferImageGranularity keeps
 * optimal images apart from all else. */
typedef enum gpumem_vulkan_tiling {
    GPUMEM_VULKAN_TILING_UNKNOWN = 0, /* the memory is padded, so that it suits anything */
    GPUMEM_VULKAN_TILING_LINEAR,      /* a buffer or a linear image */
    GPUMEM_VULKAN_TILING_OPTIMAL
} gpumem_vulkan_tiling;

/* An image, a VkBuffer or bare memory, for gpumem_vulkan_create. Set one of the first three. */
typedef struct gpumem_vulkan_request {
    size_t struct_size;
    const VkImageCreateInfo *image;
    const VkBufferCreateInfo *buffer;
    const VkMemoryRequirements *memory;
    gpumem_vulkan_tiling tiling; /* of bare memory */
    /* The memory has all of the first properties, and as many of the second as it can while there
     * is room. With neither, the options' kind and pool decide: device-local by default. */
    VkMemoryPropertyFlags required;
    VkMemoryPropertyFlags preferred;
} gpumem_vulkan_request;

/* Tightly packed texels or compressed blocks of one aspect: row by row, slice by slice, and layer
 * by layer. The subresources go from layout `before` to `after`, with both aspects if the format
 * has depth and stencil. So VK_IMAGE_LAYOUT_UNDEFINED discards all that they held. */
typedef struct gpumem_vulkan_image_region {
    size_t struct_size;
    VkImageSubresourceLayers subresource;
    VkOffset3D offset;
    VkExtent3D extent;
    VkImageLayout before, after;
} gpumem_vulkan_image_region;

/* Where a buffer lies. Other buffers share the VkDeviceMemory, so do not map or free it. */
typedef struct gpumem_vulkan_memory_info {
    size_t struct_size;
    VkDeviceMemory memory;
    VkDeviceSize offset;
    uint32_t type; /* an index of the device's memoryTypes */
    VkMemoryPropertyFlags properties;
} gpumem_vulkan_memory_info;

typedef struct gpumem_vulkan_extension {
    size_t struct_size;
    gpumem_status (*get_device)(void *device_state, gpumem_vulkan_device *out);
    gpumem_status (*submit)(void *stream_state, uint32_t count, const VkSubmitInfo *submits,
                            VkFence fence);
    gpumem_status (*fence_semaphore)(void *stream_state, uint64_t fence_value,
                                     VkSemaphore *semaphore, uint64_t *value);
    /* From version 2: */
    gpumem_status (*submit2)(void *stream_state, uint32_t count, const void *submits,
                             VkFence fence);
    gpumem_status (*uploads)(void *stream_state, VkSemaphore *semaphore, uint64_t *value);
    uint32_t (*stream_family)(void *stream_state);
    gpumem_status (*describe_memory)(void *device_state, void *block_state, uint64_t offset,
                                     gpumem_vulkan_memory_info *out);
} gpumem_vulkan_extension;

/* The calls below are UNSUPPORTED for objects of another backend. */

static inline const gpumem_vulkan_extension *gpumem_vulkan_table(gpumem_device *device)
{
    return (const gpumem_vulkan_extension *)gpumem_device_extension(device, GPUMEM_VULKAN_EXTENSION,
                                                                    2);
}

/* Gives the Vulkan handles of a device that gpumem opened or wrapped, which are valid while it is
 * open. If you use one of its queues yourself, call the result's lock_queue before and its
 * unlock_queue after. */
static inline gpumem_status gpumem_vulkan_get_device(gpumem_device *device,
                                                     gpumem_vulkan_device *out)
{
    const gpumem_vulkan_extension *vulkan = gpumem_vulkan_table(device);
    if (!vulkan)
        return device ? GPUMEM_ERROR_UNSUPPORTED : GPUMEM_ERROR_INVALID_ARGUMENT;
    return vulkan->get_device(gpumem_device_state(device), out);
}

/* vkQueueSubmit in stream order: the commands see what the stream's earlier work wrote, and its
 * later work and the host see what they write. Command buffers must be for
 * gpumem_vulkan_stream_family. `fence` may be VK_NULL_HANDLE. A batch may wait for a timeline
 * semaphore that another stream signals later. Each batch occupies a VkQueue until it completes,
 * and other streams use the remaining queues meanwhile. If a signal would run after a wait for it
 * on every queue, the call waits up to five seconds for that to change. Then it fails with
 * BAD_STATE and submits none of the batches. Give binary semaphores the value 0, or one may be
 * mistaken for a timeline. */
static inline gpumem_status gpumem_vulkan_submit(gpumem_stream *stream, uint32_t count,
                                                 const VkSubmitInfo *submits, VkFence fence)
{
    const gpumem_vulkan_extension *vulkan = gpumem_vulkan_table(gpumem_stream_device(stream));
    if (!vulkan)
        return stream ? GPUMEM_ERROR_UNSUPPORTED : GPUMEM_ERROR_INVALID_ARGUMENT;
    gpumem_status status = gpumem_stream_prepare(stream);
    return status ? status : vulkan->submit(gpumem_stream_state(stream), count, submits, fence);
}

#ifdef VK_KHR_synchronization2
/* The same for vkQueueSubmit2, on a device with GPUMEM_VULKAN_SYNCHRONIZATION_2. */
static inline gpumem_status gpumem_vulkan_submit2(gpumem_stream *stream, uint32_t count,
                                                  const VkSubmitInfo2KHR *submits, VkFence fence)
{
    const gpumem_vulkan_extension *vulkan = gpumem_vulkan_table(gpumem_stream_device(stream));
    if (!vulkan)
        return stream ? GPUMEM_ERROR_UNSUPPORTED : GPUMEM_ERROR_INVALID_ARGUMENT;
    gpumem_status status = gpumem_stream_prepare(stream);
    return status ? status : vulkan->submit2(gpumem_stream_state(stream), count, submits, fence);
}
#endif

/* ---- Streams beside your own submissions ---- */

/* As gpumem_stream_create; `options` may be NULL. If the stream follows a semaphore, then around
 * each of your own submissions:
 *  1. call gpumem_vulkan_uploads, and have the submission wait for what that gives;
 *  2. submit, with a signal of your semaphore;
 *  3. call gpumem_vulkan_submitted with the value of that signal.
 * gpumem adds no batch or barrier to your work. You may release a buffer while you are still
 * recording commands that use it, as long as the next step 3 covers those. The stream's transfers
 * and fences come after the submissions that it has been told of. Before your commands use
 * another stream's buffer, such as a texture from a transfer stream, call gpumem_buffer_use with
 * this stream, or its release will not wait for them.
 *
 * The stream's last release waits for all of its work. You may destroy the semaphore after that. */
static inline gpumem_status gpumem_vulkan_create_stream(gpumem_device *device,
                                                        const gpumem_vulkan_stream_options *options,
                                                        gpumem_stream **out)
{
    if (out)
        *out = NULL;
    if (device && !gpumem_vulkan_table(device))
        return GPUMEM_ERROR_UNSUPPORTED;
    return gpumem_stream_create_described(device, options, out);
}

/* Submits the transfers that the stream holds back, if any. Gives a timeline semaphore of gpumem's,
 * and its value once those and all that the stream waits for have completed. Never signal it. */
static inline gpumem_status gpumem_vulkan_uploads(gpumem_stream *stream, VkSemaphore *semaphore,
                                                  uint64_t *value)
{
    const gpumem_vulkan_extension *vulkan = gpumem_vulkan_table(gpumem_stream_device(stream));
    if (!vulkan)
        return stream ? GPUMEM_ERROR_UNSUPPORTED : GPUMEM_ERROR_INVALID_ARGUMENT;
    return vulkan->uploads(gpumem_stream_state(stream), semaphore, value);
}

/* Says that all your work with the stream's buffers so far is submitted, and is over when the
 * followed semaphore reaches `value`. What you released before this call is freed then. Values do
 * not fall. Give the last one again to free what you released while you were recording nothing. */
static inline gpumem_status gpumem_vulkan_submitted(gpumem_stream *stream, uint64_t value)
{
    return gpumem_stream_submitted(stream, value);
}

/* The queue family that the stream's work runs on; VK_QUEUE_FAMILY_IGNORED on another backend. */
static inline uint32_t gpumem_vulkan_stream_family(gpumem_stream *stream)
{
    const gpumem_vulkan_extension *vulkan = gpumem_vulkan_table(gpumem_stream_device(stream));
    return vulkan ? vulkan->stream_family(gpumem_stream_state(stream)) : VK_QUEUE_FAMILY_IGNORED;
}

/* Gives a timeline semaphore and the value that it has when `fence` is complete, so that your own
 * queues can wait for the fence. The semaphore is valid for as long as you hold a reference to the
 * fence's stream. A zeroed fence gives VK_NULL_HANDLE, as there is nothing to wait for. */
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

/* ---- Images, VkBuffers of your own, and bare memory ----
 *
 * Each comes as a gpumem_buffer. Once that has been released and its work has completed, gpumem
 * destroys the VkImage or VkBuffer and reuses the memory. gpumem_resource_set_callback lets you
 * destroy your views of it at that moment. `options` may be NULL. gpumem_buffer_map takes one whose
 * memory was asked to be host-visible, and is so. An exclusive one that is created on a transfer
 * stream becomes concurrent among the device's shared families, so that it needs no transfer of
 * ownership. */

/* `handle`, which may be NULL, receives the VkImage or VkBuffer. */
static inline gpumem_status gpumem_vulkan_create(gpumem_stream *stream,
                                                 const gpumem_vulkan_request *request,
                                                 const gpumem_alloc_options *options,
                                                 gpumem_buffer **out, uint64_t *handle)
{
    if (!stream || gpumem_vulkan_table(gpumem_stream_device(stream)))
        return gpumem_resource_create(stream, request, options, out, handle);
    if (out)
        *out = NULL;
    return GPUMEM_ERROR_UNSUPPORTED;
}

static inline gpumem_status gpumem_vulkan_create_image(gpumem_stream *stream,
                                                       const VkImageCreateInfo *info,
                                                       const gpumem_alloc_options *options,
                                                       gpumem_buffer **out, VkImage *image)
{
    gpumem_vulkan_request request = {
        sizeof request, info, NULL, NULL, GPUMEM_VULKAN_TILING_UNKNOWN, 0, 0};
    uint64_t handle = 0;
    gpumem_status status = gpumem_vulkan_create(stream, &request, options, out, &handle);
    if (image)
        *image = (VkImage)handle; /* NOLINT(performance-no-int-to-ptr) */
    return status;
}

/* The usage gains both directions of transfer, so that every gpumem transfer takes the buffer. */
static inline gpumem_status gpumem_vulkan_create_buffer(gpumem_stream *stream,
                                                        const VkBufferCreateInfo *info,
                                                        VkMemoryPropertyFlags required,
                                                        VkMemoryPropertyFlags preferred,
                                                        const gpumem_alloc_options *options,
                                                        gpumem_buffer **out, VkBuffer *buffer)
{
    gpumem_vulkan_request request = {
        sizeof request, NULL, info, NULL, GPUMEM_VULKAN_TILING_UNKNOWN, required, preferred};
    uint64_t handle = 0;
    gpumem_status status = gpumem_vulkan_create(stream, &request, options, out, &handle);
    if (buffer)
        *buffer = (VkBuffer)handle; /* NOLINT(performance-no-int-to-ptr) */
    return status;
}

/* Memory for an object that you create, bind at gpumem_vulkan_memory, and destroy in the buffer's
 * callback. */
static inline gpumem_status
gpumem_vulkan_alloc_memory(gpumem_stream *stream, const VkMemoryRequirements *requirements,
                           VkMemoryPropertyFlags required, VkMemoryPropertyFlags preferred,
                           const gpumem_alloc_options *options, gpumem_buffer **out)
{
    gpumem_vulkan_request request = {
        sizeof request, NULL,     NULL, requirements, GPUMEM_VULKAN_TILING_UNKNOWN,
        required,       preferred};
    return gpumem_vulkan_create(stream, &request, options, out, NULL);
}

/* It is UNSUPPORTED for a buffer that is empty, imported or in paged storage. */
static inline gpumem_status gpumem_vulkan_memory(const gpumem_buffer *buffer,
                                                 gpumem_vulkan_memory_info *out)
{
    void *block = NULL;
    uint64_t offset = 0;
    gpumem_status status = gpumem_buffer_block(buffer, &block, &offset);
    if (status)
        return status;
    gpumem_device *device = gpumem_buffer_device(buffer);
    const gpumem_vulkan_extension *vulkan = gpumem_vulkan_table(device);
    return vulkan ? vulkan->describe_memory(gpumem_device_state(device), block, offset, out)
                  : GPUMEM_ERROR_UNSUPPORTED;
}

/* As gpumem_write and gpumem_read; `size` is exactly the region's. A call that is refused for its
 * arguments changes nothing. After any other failure, what it was to write is undefined. */
static inline gpumem_status gpumem_vulkan_write_image(gpumem_stream *stream, gpumem_buffer *image,
                                                      const gpumem_vulkan_image_region *region,
                                                      const void *source, uint64_t size)
{
    if (stream && !gpumem_vulkan_table(gpumem_stream_device(stream)))
        return GPUMEM_ERROR_UNSUPPORTED;
    return gpumem_resource_write(stream, image, region, source, size);
}

static inline gpumem_status gpumem_vulkan_read_image(gpumem_stream *stream, void *destination,
                                                     uint64_t size, gpumem_buffer *image,
                                                     const gpumem_vulkan_image_region *region)
{
    if (stream && !gpumem_vulkan_table(gpumem_stream_device(stream)))
        return GPUMEM_ERROR_UNSUPPORTED;
    return gpumem_resource_read(stream, destination, size, image, region);
}

/* The buffer's VkBuffer, offset and size, which an image and bare memory lack. An empty one gives a
 * null descriptor. */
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
