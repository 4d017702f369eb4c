/* A Vulkan application's own device and objects. */
#include "vulkan/application.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct vulkan_functions vk;

void vulkan_need(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "the test's Vulkan application needs: %s\n", what);
    abort();
}

#define LOAD(name) vk.name = (PFN_vk##name)vk.GetInstanceProcAddr(instance, "vk" #name);

static VkInstance create_instance(void)
{
    void *loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
    vulkan_need(loader, "libvulkan.so.1");
    *(void **)&vk.GetInstanceProcAddr = dlsym(loader, "vkGetInstanceProcAddr");
    VkApplicationInfo about = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                               .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pApplicationInfo = &about};
    VkInstance instance = VK_NULL_HANDLE;
    PFN_vkVoidFunction create = vk.GetInstanceProcAddr(NULL, "vkCreateInstance");
    vulkan_need(((PFN_vkCreateInstance)create)(&info, NULL, &instance) == VK_SUCCESS, "a driver");
    /* These are the loader's own, which serve every instance and device. */
    if (!vk.CreateDevice) {
        APPLICATION_FUNCTIONS(LOAD)
    }
    return instance;
}

static void choose_device(application *self)
{
    VkPhysicalDevice devices[16];
    uint32_t count = sizeof devices / sizeof(VkPhysicalDevice);
    vulkan_need(vk.EnumeratePhysicalDevices(self->native.instance, &count, devices) >= 0 && count,
                "a device");
    for (uint32_t i = 0; i < count; i++) {
        self->native.physical_device = devices[i];
        vk.GetPhysicalDeviceProperties(devices[i], &self->properties);
        if (self->properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU)
            break;
    }
    const char *real = getenv("GPUMEM_TEST_GPU");
    if (real && strcmp(real, "1") == 0)
        vulkan_need(self->properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU, "a real GPU");
    vk.GetPhysicalDeviceMemoryProperties(self->native.physical_device, &self->memory);
}

static uint32_t features_of(VkPhysicalDevice physical)
{
    static VkExtensionProperties extensions[1024];
    uint32_t count = sizeof extensions / sizeof *extensions;
    uint32_t found = GPUMEM_VULKAN_TIMELINE_SEMAPHORE | GPUMEM_VULKAN_BUFFER_DEVICE_ADDRESS;
    VULKAN(EnumerateDeviceExtensionProperties, physical, NULL, &count, extensions);
    while (count--) {
        if (strcmp(extensions[count].extensionName, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME) == 0)
            found |= GPUMEM_VULKAN_MEMORY_BUDGET;
        if (strcmp(extensions[count].extensionName, VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME) == 0)
            found |= GPUMEM_VULKAN_EXTERNAL_MEMORY_FD;
        if (strcmp(extensions[count].extensionName, VK_KHR_SYNCHRONIZATION_2_EXTENSION_NAME) == 0)
            found |= GPUMEM_VULKAN_SYNCHRONIZATION_2;
    }
    VkPhysicalDeviceFeatures core;
    vk.GetPhysicalDeviceFeatures(physical, &core);
    if (core.sparseBinding && core.sparseResidencyBuffer && core.sparseResidencyAliased)
        found |= GPUMEM_VULKAN_SPARSE_BUFFERS;
    return found;
}

/* Gives the number of families used. */
static uint32_t choose_queues(application *self, VkDeviceQueueCreateInfo requests[2])
{
    static const float priorities[MOST_QUEUES];
    VkQueueFamilyProperties families[16];
    uint32_t count = sizeof families / sizeof *families;
    vk.GetPhysicalDeviceQueueFamilyProperties(self->native.physical_device, &count, families);
    vulkan_need(families[0].queueFlags & VK_QUEUE_COMPUTE_BIT, "compute in the first family");
    self->general_queues =
        families[0].queueCount < MOST_GENERAL_QUEUES ? families[0].queueCount : MOST_GENERAL_QUEUES;
    requests[0] = requests[1] =
        (VkDeviceQueueCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                  .queueCount = self->general_queues,
                                  .pQueuePriorities = priorities};
    for (uint32_t family = 1; family < count; family++) {
        if (families[family].queueFlags & (VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_TRANSFER_BIT)) {
            requests[1].queueFamilyIndex = family;
            requests[1].queueCount = families[family].queueCount > 1 ? 2 : 1;
            return 2;
        }
    }
    return 1;
}

static pthread_mutex_t *lock_of(application *self, VkQueue queue)
{
    uint32_t index = 0;
    while (self->queues[index].queue != queue)
        vulkan_need(++index < MOST_QUEUES, "locks on its own queues only");
    return &self->locks[index];
}

static void lock_queue(void *self, VkQueue queue)
{
    pthread_mutex_lock(lock_of(self, queue));
    watch_locked_queue = queue;
}

static void unlock_queue(void *self, VkQueue queue)
{
    vulkan_need(watch_locked_queue == queue, "a lock before each unlock");
    watch_locked_queue = VK_NULL_HANDLE;
    pthread_mutex_unlock(lock_of(self, queue));
}

static void create_device(application *self)
{
    gpumem_vulkan_device *native = &self->native;
    VkBool32 sparse = (native->features & GPUMEM_VULKAN_SPARSE_BUFFERS) != 0;
    VkPhysicalDeviceFeatures offered;
    vk.GetPhysicalDeviceFeatures(native->physical_device, &offered);
    VkPhysicalDeviceFeatures core = {.textureCompressionBC = offered.textureCompressionBC,
                                     .sparseBinding = sparse,
                                     .sparseResidencyBuffer = sparse,
                                     .sparseResidencyAliased = sparse};
    VkPhysicalDeviceVulkan12Features newer = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
        .timelineSemaphore = VK_TRUE,
        .bufferDeviceAddress = (native->features & GPUMEM_VULKAN_BUFFER_DEVICE_ADDRESS) != 0};
    const char *extensions[3];
    uint32_t extension_count = 0;
    if (native->features & GPUMEM_VULKAN_MEMORY_BUDGET)
        extensions[extension_count++] = VK_EXT_MEMORY_BUDGET_EXTENSION_NAME;
    if (native->features & GPUMEM_VULKAN_EXTERNAL_MEMORY_FD)
        extensions[extension_count++] = VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME;
    VkPhysicalDeviceSynchronization2FeaturesKHR synchronization = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SYNCHRONIZATION_2_FEATURES_KHR,
        .synchronization2 = VK_TRUE};
    if (native->features & GPUMEM_VULKAN_SYNCHRONIZATION_2) {
        extensions[extension_count++] = VK_KHR_SYNCHRONIZATION_2_EXTENSION_NAME;
        newer.pNext = &synchronization;
    }
    VkDeviceQueueCreateInfo requests[2];
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .pNext = &newer,
                               .queueCreateInfoCount = choose_queues(self, requests),
                               .pQueueCreateInfos = requests,
                               .enabledExtensionCount = extension_count,
                               .ppEnabledExtensionNames = extensions,
                               .pEnabledFeatures = &core};
    VULKAN(CreateDevice, native->physical_device, &info, NULL, &native->device);
    for (uint32_t i = 0; i < info.queueCreateInfoCount; i++) {
        for (uint32_t index = 0; index < requests[i].queueCount; index++) {
            pthread_mutex_init(&self->locks[native->queue_count], NULL);
            gpumem_vulkan_queue *queue = &self->queues[native->queue_count++];
            queue->family = requests[i].queueFamilyIndex;
            vk.GetDeviceQueue(native->device, queue->family, index, &queue->queue);
        }
    }
    if (native->queue_count == self->general_queues + 2)
        self->spare_queue = self->queues[--native->queue_count];
}

application *application_create(uint32_t features)
{
    application *self = calloc(1, sizeof *self);
    vulkan_need(self, "memory");
    self->native = (gpumem_vulkan_device){.struct_size = sizeof self->native,
                                          .instance = create_instance(),
                                          .get_instance_proc_addr = watch_find,
                                          .queues = self->queues,
                                          .lock_queue = lock_queue,
                                          .unlock_queue = unlock_queue,
                                          .lock_context = self};
    choose_device(self);
    self->native.features = features & features_of(self->native.physical_device);
    create_device(self);
    return self;
}

void application_destroy(application *self)
{
    vk.DestroyDevice(self->native.device, NULL);
    vk.DestroyInstance(self->native.instance, NULL);
    free(self);
}

own_buffer own_buffer_create(const application *self, uint64_t size)
{
    VkDevice device = self->native.device;
    own_buffer made = {0};
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .size = size,
                               .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                        VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                        VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    VULKAN(CreateBuffer, device, &info, NULL, &made.buffer);
    VkMemoryRequirements needs;
    vk.GetBufferMemoryRequirements(device, made.buffer, &needs);
    VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                       .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo request = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size,
                                    (uint32_t)__builtin_ctz(needs.memoryTypeBits)};
    VULKAN(AllocateMemory, device, &request, NULL, &made.memory);
    VULKAN(BindBufferMemory, device, made.buffer, made.memory, 0);
    return made;
}

void own_buffer_destroy(const application *self, own_buffer buffer)
{
    vk.DestroyBuffer(self->native.device, buffer.buffer, NULL);
    vk.FreeMemory(self->native.device, buffer.memory, NULL);
}

VkSemaphore timeline_create(VkDevice device)
{
    VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                      .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type, 0};
    VkSemaphore made = VK_NULL_HANDLE;
    VULKAN(CreateSemaphore, device, &info, NULL, &made);
    return made;
}

gpumem_status stream_await(gpumem_stream *stream, VkSemaphore semaphore, uint64_t value)
{
    VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    VkTimelineSemaphoreSubmitInfo values = {.sType =
                                                VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                            .waitSemaphoreValueCount = 1,
                                            .pWaitSemaphoreValues = &value};
    VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .pNext = &values,
                           .waitSemaphoreCount = 1,
                           .pWaitSemaphores = &semaphore,
                           .pWaitDstStageMask = &stage};
    return gpumem_vulkan_submit(stream, 1, &submit, VK_NULL_HANDLE);
}

gpumem_status stream_signal(gpumem_stream *stream, VkSemaphore semaphore, uint64_t value)
{
    VkTimelineSemaphoreSubmitInfo values = {.sType =
                                                VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                            .signalSemaphoreValueCount = 1,
                                            .pSignalSemaphoreValues = &value};
    VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .pNext = &values,
                           .signalSemaphoreCount = 1,
                           .pSignalSemaphores = &semaphore};
    return gpumem_vulkan_submit(stream, 1, &submit, VK_NULL_HANDLE);
}

VkCommandBuffer commands_begin(VkDevice device, uint32_t family, VkCommandPool *pool)
{
    VkCommandPoolCreateInfo info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL, 0, family};
    VULKAN(CreateCommandPool, device, &info, NULL, pool);
    VkCommandBufferAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = *pool,
                                           .commandBufferCount = 1};
    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VkCommandBuffer commands = VK_NULL_HANDLE;
    VULKAN(AllocateCommandBuffers, device, &request, &commands);
    VULKAN(BeginCommandBuffer, commands, &begin);
    return commands;
}
