/* Counts what gpumem does with a wrapped device, on any driver, by handing it these entries. */
#include "vulkan/application.h"

#include <string.h>

struct watch watch;
_Thread_local VkQueue watch_locked_queue;

#define OBJECTS(F) F(Buffer) F(CommandPool) F(Fence) F(Semaphore)

/* NOLINTBEGIN(bugprone-macro-parentheses): these declare parameters */
#define WATCH_OBJECT(Type)                                                                         \
    static VkResult watch_Create##Type(VkDevice device, const Vk##Type##CreateInfo *info,          \
                                       const VkAllocationCallbacks *allocator, Vk##Type *out)      \
    {                                                                                              \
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

static VkResult watch_AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                                     const VkAllocationCallbacks *allocator, VkDeviceMemory *out)
{
    VkResult result = vk.AllocateMemory(device, info, allocator, out);
    watch.allocations += result == VK_SUCCESS;
    watch.last_memory_type = info->memoryTypeIndex;
    return result;
}

static void watch_FreeMemory(VkDevice device, VkDeviceMemory memory,
                             const VkAllocationCallbacks *allocator)
{
    vk.FreeMemory(device, memory, allocator);
    watch.allocations -= memory != VK_NULL_HANDLE;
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
    return vk.QueueSubmit(counted(queue), count, submits, fence);
}

static VkResult watch_QueueBindSparse(VkQueue queue, uint32_t count, const VkBindSparseInfo *infos,
                                      VkFence fence)
{
    return vk.QueueBindSparse(counted(queue), count, infos, fence);
}

static VkResult watch_QueueWaitIdle(VkQueue queue)
{
    return vk.QueueWaitIdle(counted(queue));
}

static PFN_vkVoidFunction watch_GetDeviceProcAddr(VkDevice device, const char *name);

#define ENTRY(name) {"vk" #name, (PFN_vkVoidFunction)watch_##name},
#define OBJECT_ENTRIES(Type) ENTRY(Create##Type) ENTRY(Destroy##Type)
#define CALLS(F)                                                                                   \
    F(AllocateMemory)                                                                              \
    F(FreeMemory) F(GetDeviceProcAddr) F(QueueBindSparse) F(QueueSubmit) F(QueueWaitIdle)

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
    return watched(name, vk.GetDeviceProcAddr(device, name));
}

PFN_vkVoidFunction watch_find(VkInstance instance, const char *name)
{
    return watched(name, vk.GetInstanceProcAddr(instance, name));
}
