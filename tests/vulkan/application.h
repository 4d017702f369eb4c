/* A Vulkan application's own device, for gpumem to wrap, and a watch on what gpumem does with it.
 * It needs no test framework, and aborts with a message where Vulkan refuses. */
#ifndef VULKAN_APPLICATION_H
#define VULKAN_APPLICATION_H

#define VK_NO_PROTOTYPES
#include <gpumem/vulkan.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#define APPLICATION_FUNCTIONS(F)                                                                   \
    F(AllocateCommandBuffers)                                                                      \
    F(AllocateMemory)                                                                              \
    F(BeginCommandBuffer)                                                                          \
    F(BindBufferMemory)                                                                            \
    F(BindImageMemory)                                                                             \
    F(CmdCopyBuffer)                                                                               \
    F(CmdCopyBufferToImage)                                                                        \
    F(CmdCopyImageToBuffer)                                                                        \
    F(CmdFillBuffer)                                                                               \
    F(CmdPipelineBarrier)                                                                          \
    F(CreateBuffer)                                                                                \
    F(CreateCommandPool)                                                                           \
    F(CreateDevice)                                                                                \
    F(CreateFence)                                                                                 \
    F(CreateImage)                                                                                 \
    F(CreateImageView)                                                                             \
    F(CreateSemaphore)                                                                             \
    F(DestroyBuffer)                                                                               \
    F(DestroyCommandPool)                                                                          \
    F(DestroyDevice)                                                                               \
    F(DestroyFence)                                                                                \
    F(DestroyImage)                                                                                \
    F(DestroyImageView)                                                                            \
    F(DestroyInstance)                                                                             \
    F(DestroySemaphore)                                                                            \
    F(DeviceWaitIdle)                                                                              \
    F(EndCommandBuffer)                                                                            \
    F(EnumerateDeviceExtensionProperties)                                                          \
    F(EnumeratePhysicalDevices)                                                                    \
    F(FreeMemory)                                                                                  \
    F(GetBufferDeviceAddress)                                                                      \
    F(GetBufferMemoryRequirements)                                                                 \
    F(GetDeviceProcAddr)                                                                           \
    F(GetDeviceQueue)                                                                              \
    F(GetImageMemoryRequirements)                                                                  \
    F(GetImageSubresourceLayout)                                                                   \
    F(GetPhysicalDeviceFeatures)                                                                   \
    F(GetPhysicalDeviceImageFormatProperties)                                                      \
    F(GetPhysicalDeviceMemoryProperties)                                                           \
    F(GetPhysicalDeviceProperties)                                                                 \
    F(GetPhysicalDeviceProperties2)                                                                \
    F(GetPhysicalDeviceQueueFamilyProperties)                                                      \
    F(GetSemaphoreCounterValue)                                                                    \
    F(MapMemory)                                                                                   \
    F(QueueBindSparse)                                                                             \
    F(QueueSubmit)                                                                                 \
    F(QueueWaitIdle)                                                                               \
    F(SignalSemaphore)                                                                             \
    F(WaitForFences)                                                                               \
    F(WaitSemaphores)

#define APPLICATION_MEMBER(name) PFN_vk##name name;
extern struct vulkan_functions {
    PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
    APPLICATION_FUNCTIONS(APPLICATION_MEMBER)
} vk;

enum {
    MOST_QUEUES = 18,
    MOST_GENERAL_QUEUES = 16,
    ALL_FEATURES = GPUMEM_VULKAN_TIMELINE_SEMAPHORE | GPUMEM_VULKAN_BUFFER_DEVICE_ADDRESS |
                   GPUMEM_VULKAN_SPARSE_BUFFERS | GPUMEM_VULKAN_MEMORY_BUDGET |
                   GPUMEM_VULKAN_EXTERNAL_MEMORY_FD | GPUMEM_VULKAN_SYNCHRONIZATION_2
};

typedef struct application {
    gpumem_vulkan_device native;
    gpumem_vulkan_queue queues[MOST_QUEUES];
    pthread_mutex_t locks[MOST_QUEUES];
    uint32_t general_queues;         /* the one after them, if any, is for binding */
    gpumem_vulkan_queue spare_queue; /* of that family too, if there is one; not in `native` */
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
} application;

/* VkBufferUsageFlags2CreateInfo. The driver may not know it, so the watch notes one that is first
 * in a buffer's chain, and says that the device is out of memory. */
#define WIDE_USAGE_TYPE ((VkStructureType)1000470006)
typedef struct wide_usage {
    VkStructureType type;
    const void *next;
    uint64_t bits;
} wide_usage;

/* Of gpumem's calls on all wrapped devices. */
extern struct watch {
    atomic_int objects; /* made and not yet destroyed */
    atomic_int images;  /* among those */
    atomic_int allocations;
    _Atomic uint64_t last_dedicated_to; /* the latest allocation's image or buffer, or 0 */
    _Atomic uint64_t last_wide_usage;
    atomic_int barriers;
    atomic_uint last_memory_type;
    atomic_int queue_calls;
    atomic_int unlocked_queue_calls;
    atomic_int sparse_binds;
    _Atomic VkQueue last_queue; /* of vkQueueSubmit */
    atomic_bool last_submit_waited;
    /* For a test to set: */
    atomic_bool lost;                      /* what can report a lost device does */
    _Atomic VkSemaphore stalled_semaphore; /* its value reads as 0 */
    _Atomic uint64_t sparse_refused_from;  /* the size of a sparse buffer, or 0 */
    _Atomic uint64_t sparse_address_space; /* stated in place of the driver's, unless 0 */
    void (*_Atomic before_submit)(void);   /* the next vkQueueSubmit calls it, and clears it */
} watch;

/* For application.c: what it hands to gpumem, and the queue whose lock this thread holds. */
PFN_vkVoidFunction watch_find(VkInstance instance, const char *name);
extern _Thread_local VkQueue watch_locked_queue;

void vulkan_need(bool holds, const char *what);
#define VULKAN(function, ...) vulkan_need(vk.function(__VA_ARGS__) == VK_SUCCESS, "vk" #function)

/* With those of `features` that the device has. A GPU is preferred to a software device. */
application *application_create(uint32_t features);
void application_destroy(application *self);

/* The one that the API tests wrap, from tests/api/backend_vulkan.c. */
application *application_shared(void);

typedef struct own_buffer {
    VkBuffer buffer;
    VkDeviceMemory memory;
} own_buffer;

own_buffer own_buffer_create(const application *self, uint64_t size);
void own_buffer_destroy(const application *self, own_buffer buffer);

VkSemaphore timeline_create(VkDevice device);
void semaphore_signal(VkDevice device, VkSemaphore semaphore, uint64_t value);

/* Each submits an empty batch to the stream, which waits for the value or signals it. */
gpumem_status stream_await(gpumem_stream *stream, VkSemaphore semaphore, uint64_t value);
gpumem_status stream_signal(gpumem_stream *stream, VkSemaphore semaphore, uint64_t value);

/* A command buffer that is recording, in a pool of its own. */
VkCommandBuffer commands_begin(VkDevice device, uint32_t family, VkCommandPool *pool);

#endif
