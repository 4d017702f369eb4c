/* Counts what gpumem does with a wrapped device, on any driver, by handing it these entries. */
#include "vulkan/application.h"

#include <string.h>
#include <time.h>

enum {
    WAIT_SLICE_NS = 5 * 1000 * 1000,
    LOCK_PATIENCE_S = 5
};

struct watch watch;
_Thread_local VkQueue watch_locked_queue;

#define OBJECTS(F) F(Buffer) F(CommandPool) F(Fence) F(Semaphore)

static bool is_refused(const void *any_info)
{
    if (*(const VkStructureType *)any_info != VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO)
        return false;
    const VkBufferCreateInfo *info = any_info;
    const wide_usage *usage = info->pNext;
    if (usage && usage->type == WIDE_USAGE_TYPE) {
        watch.last_wide_usage = usage->bits;
        return true;
    }
    return watch.sparse_refused_from && (info->flags & VK_BUFFER_CREATE_SPARSE_BINDING_BIT) &&
           info->size >= watch.sparse_refused_from;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these declare parameters */
#define WATCH_OBJECT(Type)                                                                         \
    static VkResult watch_Create##Type(VkDevice device, const Vk##Type##CreateInfo *info,          \
                                       const VkAllocationCallbacks *allocator, Vk##Type *out)      \
    {                                                                                              \
        if (is_refused(info))                                                                      \
            return VK_ERROR_OUT_OF_DEVICE_MEMORY;                                                  \
        VkResult result = vk.Create##Type(device, info, allocator, out);                           \
        watch.objects += result == VK_SUCCESS;                                                     \
        return result;                                                                             \
    }                                                                                              \
    static void watch_Destroy##Type(VkDevice device, Vk##Type object,                              \
                                    const VkAllocationCallbacks *allocator)                        \
    {                                                                                              \
        vk.Destroy##Type(device, object, allocator);                                               \
        watch.objects -= object != VK_NULL_HANDLE;                                                 \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

OBJECTS(WATCH_OBJECT)

static VkResult watch_CreateImage(VkDevice device, const VkImageCreateInfo *info,
                                  const VkAllocationCallbacks *allocator, VkImage *out)
{
    VkResult result = vk.CreateImage(device, info, allocator, out);
    watch.objects += result == VK_SUCCESS;
    watch.images += result == VK_SUCCESS;
    return result;
}

static void watch_DestroyImage(VkDevice device, VkImage image,
                               const VkAllocationCallbacks *allocator)
{
    vk.DestroyImage(device, image, allocator);
    watch.images -= image != VK_NULL_HANDLE;
    watch.objects -= image != VK_NULL_HANDLE;
}

static void watch_CmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags from,
                                     VkPipelineStageFlags to, VkDependencyFlags flags,
                                     uint32_t global_count, const VkMemoryBarrier *globals,
                                     uint32_t buffer_count, const VkBufferMemoryBarrier *buffers,
                                     uint32_t image_count, const VkImageMemoryBarrier *images)
{
    watch.barriers++;
    vk.CmdPipelineBarrier(commands, from, to, flags, global_count, globals, buffer_count, buffers,
                          image_count, images);
}

static uint64_t dedication_in(const VkBaseInStructure *link)
{
    while (link && link->sType != VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO)
        link = link->pNext;
    const VkMemoryDedicatedAllocateInfo *found = (const void *)link;
    return found ? (uint64_t)found->image | (uint64_t)found->buffer : 0;
}

static VkResult watch_AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                                     const VkAllocationCallbacks *allocator, VkDeviceMemory *out)
{
    VkResult result = vk.AllocateMemory(device, info, allocator, out);
    watch.allocations += result == VK_SUCCESS;
    watch.last_dedicated_to = dedication_in(info->pNext);
    watch.last_memory_type = info->memoryTypeIndex;
    return result;
}

static void watch_FreeMemory(VkDevice device, VkDeviceMemory memory,
                             const VkAllocationCallbacks *allocator)
{
    vk.FreeMemory(device, memory, allocator);
    watch.allocations -= memory != VK_NULL_HANDLE;
}

/* The validation layer corrupts its own records if the host signals a semaphore during another call
 * on a timeline. So signals take this lock to write, and those calls take it to read. */
static pthread_rwlock_t timelines = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

#define BETWEEN_SIGNALS(call)                                                                      \
    (watch.lost ? VK_ERROR_DEVICE_LOST : (pthread_rwlock_rdlock(&timelines), unlocking(call)))

static VkResult unlocking(VkResult result)
{
    pthread_rwlock_unlock(&timelines);
    return result;
}

/* A driver may block a submission until this very signal, so the lock is not waited for for ever.
 */
static VkResult watch_SignalSemaphore(VkDevice device, const VkSemaphoreSignalInfo *info)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += LOCK_PATIENCE_S;
    bool locked = pthread_rwlock_timedwrlock(&timelines, &deadline) == 0;
    VkResult result = vk.SignalSemaphore(device, info);
    return locked ? unlocking(result) : result;
}

void semaphore_signal(VkDevice device, VkSemaphore semaphore, uint64_t value)
{
    VkSemaphoreSignalInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, NULL, semaphore, value};
    vulkan_need(watch_SignalSemaphore(device, &info) == VK_SUCCESS, "vkSignalSemaphore");
}

static VkResult watch_GetSemaphoreCounterValue(VkDevice device, VkSemaphore semaphore,
                                               uint64_t *out)
{
    if (semaphore == watch.stalled_semaphore) {
        *out = 0;
        return VK_SUCCESS;
    }
    return BETWEEN_SIGNALS(vk.GetSemaphoreCounterValue(device, semaphore, out));
}

static VkResult watch_WaitSemaphores(VkDevice device, const VkSemaphoreWaitInfo *info,
                                     uint64_t timeout_ns)
{
    for (;;) {
        uint64_t slice = timeout_ns < WAIT_SLICE_NS ? timeout_ns : WAIT_SLICE_NS;
        VkResult result = BETWEEN_SIGNALS(vk.WaitSemaphores(device, info, slice));
        timeout_ns -= slice;
        if (result != VK_TIMEOUT || !timeout_ns)
            return result;
    }
}

static VkQueue counted(VkQueue queue)
{
    watch.queue_calls++;
    watch.unlocked_queue_calls += watch_locked_queue != queue;
    return queue;
}

static VkResult watch_QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submits,
                                  VkFence fence)
{
    void (*before_submit)(void) = atomic_exchange(&watch.before_submit, NULL);
    if (before_submit)
        before_submit();
    watch.last_queue = queue;
    watch.last_submit_waited = count && submits[0].waitSemaphoreCount;
    return BETWEEN_SIGNALS(vk.QueueSubmit(counted(queue), count, submits, fence));
}

static PFN_vkQueueSubmit2KHR _Atomic real_QueueSubmit2;

static VkResult watch_QueueSubmit2(VkQueue queue, uint32_t count, const VkSubmitInfo2KHR *submits,
                                   VkFence fence)
{
    return BETWEEN_SIGNALS(real_QueueSubmit2(counted(queue), count, submits, fence));
}

static VkResult watch_QueueBindSparse(VkQueue queue, uint32_t count, const VkBindSparseInfo *infos,
                                      VkFence fence)
{
    watch.sparse_binds++;
    return BETWEEN_SIGNALS(vk.QueueBindSparse(counted(queue), count, infos, fence));
}

static VkResult watch_QueueWaitIdle(VkQueue queue)
{
    return watch.lost ? VK_ERROR_DEVICE_LOST : vk.QueueWaitIdle(counted(queue));
}

static void watch_GetPhysicalDeviceProperties2(VkPhysicalDevice physical,
                                               VkPhysicalDeviceProperties2 *out)
{
    vk.GetPhysicalDeviceProperties2(physical, out);
    if (watch.sparse_address_space)
        out->properties.limits.sparseAddressSpaceSize = watch.sparse_address_space;
}

static PFN_vkVoidFunction watch_GetDeviceProcAddr(VkDevice device, const char *name);

#define ENTRY(name) {"vk" #name, (PFN_vkVoidFunction)watch_##name},
#define OBJECT_ENTRIES(Type) ENTRY(Create##Type) ENTRY(Destroy##Type)
#define CALLS(F)                                                                                   \
    F(AllocateMemory)                                                                              \
    F(CmdPipelineBarrier)                                                                          \
    F(CreateImage)                                                                                 \
    F(DestroyImage)                                                                                \
    F(FreeMemory)                                                                                  \
    F(GetDeviceProcAddr)                                                                           \
    F(GetPhysicalDeviceProperties2)                                                                \
    F(GetSemaphoreCounterValue)                                                                    \
    F(QueueBindSparse)                                                                             \
    F(QueueSubmit)                                                                                 \
    F(QueueWaitIdle)                                                                               \
    F(SignalSemaphore)                                                                             \
    F(WaitSemaphores)

static PFN_vkVoidFunction watched(const char *name, PFN_vkVoidFunction otherwise)
{
    static const struct {
        const char *name;
        PFN_vkVoidFunction function;
    } entries[] = {OBJECTS(OBJECT_ENTRIES) CALLS(ENTRY)};
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++)
        if (strcmp(entries[i].name, name) == 0)
            return entries[i].function;
    return otherwise;
}

static PFN_vkVoidFunction watch_GetDeviceProcAddr(VkDevice device, const char *name)
{
    PFN_vkVoidFunction found = vk.GetDeviceProcAddr(device, name);
    if (!found || strcmp(name, "vkQueueSubmit2KHR") != 0)
        return watched(name, found);
    real_QueueSubmit2 = (PFN_vkQueueSubmit2KHR)found;
    return (PFN_vkVoidFunction)watch_QueueSubmit2;
}

PFN_vkVoidFunction watch_find(VkInstance instance, const char *name)
{
    return watched(name, vk.GetInstanceProcAddr(instance, name));
}
