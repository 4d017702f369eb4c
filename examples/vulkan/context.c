/* The application's own instance, device and queue. */
#include "application.h"

enum {
    MOST_DEVICES = 16,
    MOST_FAMILIES = 16
};

/* 0 for a device that will not do. Hardware comes before a CPU that stands in for it. */
static int rank(VkPhysicalDevice device)
{
    VkPhysicalDeviceProperties properties;
    vkGetPhysicalDeviceProperties(device, &properties);
    if (properties.apiVersion < VK_API_VERSION_1_2)
        return 0;
    if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU)
        return 1;
    return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 3 : 2;
}

static VkPhysicalDevice choose_device(VkInstance instance)
{
    VkPhysicalDevice devices[MOST_DEVICES];
    uint32_t count = MOST_DEVICES;
    CHECK_VULKAN(vkEnumeratePhysicalDevices(instance, &count, devices));
    VkPhysicalDevice best = VK_NULL_HANDLE;
    for (uint32_t i = 0; i < count; i++)
        if (rank(devices[i]) > (best ? rank(best) : 0))
            best = devices[i];
    if (!best)
        fail("Vulkan", "there is no device of version 1.2 or later");
    return best;
}

static bool find_family(VkPhysicalDevice device, VkQueueFlags wanted, uint32_t *family)
{
    VkQueueFamilyProperties families[MOST_FAMILIES];
    uint32_t count = MOST_FAMILIES;
    vkGetPhysicalDeviceQueueFamilyProperties(device, &count, families);
    for (*family = 0; *family < count; ++*family)
        if ((families[*family].queueFlags & wanted) == wanted)
            return true;
    return false;
}

static void choose_family(vulkan_context *context)
{
    VkPhysicalDevice device = context->physical_device;
    VkPhysicalDeviceFeatures offered;
    vkGetPhysicalDeviceFeatures(device, &offered);
    context->has_sparse_buffers =
        offered.sparseBinding && offered.sparseResidencyBuffer && offered.sparseResidencyAliased &&
        find_family(device, VK_QUEUE_COMPUTE_BIT | VK_QUEUE_SPARSE_BINDING_BIT, &context->family);
    if (!context->has_sparse_buffers &&
        !find_family(device, VK_QUEUE_COMPUTE_BIT, &context->family))
        fail("Vulkan", "the device has no compute queue");
}

void context_open(vulkan_context *context)
{
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo instance = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                     .pApplicationInfo = &application};
    CHECK_VULKAN(vkCreateInstance(&instance, NULL, &context->instance));
    context->physical_device = choose_device(context->instance);
    choose_family(context);

    /* gpumem needs timeline semaphores. With sparse buffers it can also page its storage. */
    VkPhysicalDeviceVulkan12Features newer_features = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
        .timelineSemaphore = VK_TRUE};
    VkPhysicalDeviceFeatures features = {.sparseBinding = context->has_sparse_buffers,
                                         .sparseResidencyBuffer = context->has_sparse_buffers,
                                         .sparseResidencyAliased = context->has_sparse_buffers};
    float priority = 1;
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = context->family,
                                     .queueCount = 1,
                                     .pQueuePriorities = &priority};
    VkDeviceCreateInfo device = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                 .pNext = &newer_features,
                                 .queueCreateInfoCount = 1,
                                 .pQueueCreateInfos = &queue,
                                 .pEnabledFeatures = &features};
    CHECK_VULKAN(vkCreateDevice(context->physical_device, &device, NULL, &context->device));
    vkGetDeviceQueue(context->device, context->family, 0, &context->queue);
}

void context_close(vulkan_context *context)
{
    vkDestroyDevice(context->device, NULL);
    vkDestroyInstance(context->instance, NULL);
}
