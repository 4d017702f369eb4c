/* Sets a device up over its handles, shares out its queues, and closes it. */
#include "stream.h"

#include <stdlib.h>
#include <string.h>

gpumem_status vulkan_struct_read(const gpumem_services *services, void *ours, size_t our_size,
                                 const void *given, size_t first, const char *name)
{
    size_t size = vulkan_struct_size(given, first);
    if (!size)
        return VULKAN_FAIL(services, GPUMEM_ERROR_INVALID_ARGUMENT,
                           "this takes a %s, with struct_size set to its size", name);
    for (size_t i = our_size; i < size; i++)
        if (((const unsigned char *)given)[i])
            return VULKAN_FAIL(services, GPUMEM_ERROR_UNSUPPORTED,
                               "this %s sets a field that the plugin does not have; upgrade it",
                               name);
    if (size < our_size)
        memset(ours, 0, our_size);
    memcpy(ours, given, size < our_size ? size : our_size);
    return GPUMEM_OK;
}

gpumem_status vulkan_struct_write(const gpumem_services *services, void *given, const void *ours,
                                  size_t our_size, size_t first, const char *name)
{
    size_t size = vulkan_struct_size(given, first);
    if (!size)
        return VULKAN_FAIL(services, GPUMEM_ERROR_INVALID_ARGUMENT,
                           "out must be a %s, with struct_size set to its size", name);
    memset(given, 0, size);
    memcpy(given, ours, size < our_size ? size : our_size);
    memcpy(given, &size, sizeof size);
    return GPUMEM_OK;
}

static bool can_bind(const struct vulkan_device *device, uint32_t index)
{
    uint32_t family = device->native.queues[index].family;
    return (device->native.features & GPUMEM_VULKAN_SPARSE_BUFFERS) &&
           (device->physical.families[family].queueFlags & VK_QUEUE_SPARSE_BINDING_BIT);
}

/* Binds are waited for, so they get a queue that no stream can hold up whenever there is one. */
static void assign_queues(struct vulkan_device *device)
{
    const gpumem_vulkan_device *native = &device->native;
    uint32_t last = 0;
    for (uint32_t i = 0; i < native->queue_count; i++) {
        if (native->queues[i].family == native->queues[0].family)
            device->stream_queues[device->stream_queue_count++] = last = i;
        else if (!device->bind_queue && can_bind(device, i))
            device->bind_queue = &device->queues[i];
    }
    if (device->bind_queue || !can_bind(device, last))
        return;
    device->bind_queue = &device->queues[last];
    if (device->stream_queue_count > 1)
        device->stream_queue_count--;
    else
        device->binds_share_queue = true;
}

/* A queue with a coarser granularity could not take an image in pieces. */
static void assign_families(struct vulkan_device *device)
{
    const gpumem_vulkan_device *native = &device->native;
    struct vulkan_families *families = &device->families;
    uint32_t shared = native->shared_families | UINT32_C(1) << native->queues[0].family;
    if (native->transfer_queue.queue) {
        shared |= UINT32_C(1) << native->transfer_queue.family;
        if (vulkan_family_copies_texels(&device->physical, native->transfer_queue.family))
            families->transfer_queue = &device->queues[native->queue_count];
    }
    for (uint32_t family = 0; family < device->physical.family_count; family++)
        if (shared >> family & 1)
            families->indexes[families->count++] = family;
}

static gpumem_status copy_queues(struct vulkan_device *device, const gpumem_vulkan_device *given)
{
    uint32_t count = given->queue_count;
    gpumem_vulkan_queue *copy = calloc(count, sizeof *copy);
    device->native.queues = copy;
    device->queues = calloc((size_t)count + 1, sizeof *device->queues);
    device->stream_queues = calloc(count, sizeof *device->stream_queues);
    if (!copy || !device->queues || !device->stream_queues)
        return VULKAN_NO_HOST_MEMORY(device->services, "a device's queues");
    memcpy(copy, given->queues, count * sizeof *copy);
    device->native.queue_count = count;
    for (uint32_t i = 0; i <= count; i++)
        device->queues[i] =
            (struct vulkan_queue){.handle = i < count ? copy[i].queue : given->transfer_queue.queue,
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    assign_queues(device);
    assign_families(device);
    device->home_count = device->stream_queue_count;
    return GPUMEM_OK;
}

gpumem_status vulkan_device_create(const gpumem_services *services,
                                   const struct vulkan_instance *instance,
                                   const struct vulkan_physical *physical,
                                   const gpumem_vulkan_device *native, struct vulkan_device **out)
{
    struct vulkan_functions call;
    const char *missing = vulkan_load_device(instance, native->device, &call);
    if (missing)
        return VULKAN_FAIL(
            services, GPUMEM_ERROR_UNSUPPORTED,
            "the device has no %s; it and its instance must be of Vulkan 1.2 or later", missing);
    struct vulkan_device *device = calloc(1, sizeof *device);
    if (!device)
        return VULKAN_NO_HOST_MEMORY(services, "a device");
    device->services = services;
    device->instance = *instance;
    device->physical = *physical;
    device->call = call;
    device->handle = native->device;
    device->native = *native;
    device->native.struct_size = sizeof *native;
    device->native.get_instance_proc_addr = instance->vkGetInstanceProcAddr;
    device->native.queue_count = 0;
    pthread_mutex_init(&device->lock, NULL);
    pthread_mutex_init(&device->pages.bind_lock, NULL);
    pthread_mutex_init(&device->placement_lock, NULL);
    pthread_mutex_init(&device->deadlock.lock, NULL);

    gpumem_status status = copy_queues(device, native);
    if (!status)
        status = vulkan_memory_open(device);
    if (!status)
        status = vulkan_transfers_open(device);
    if (!status)
        status = vulkan_paging_open(device);
    if (status) {
        vulkan_device_close(device);
        return status;
    }
    *out = device;
    return GPUMEM_OK;
}

void vulkan_device_close(void *state)
{
    struct vulkan_device *device = state;
    for (uint32_t i = 0; device->queues && i <= device->native.queue_count; i++)
        vulkan_deadlock_forget_all(device, &device->queues[i]);
    if (device->pages.bind_fence)
        device->call.vkDestroyFence(device->handle, device->pages.bind_fence, NULL);
    if (device->fill_bytes)
        vulkan_buffer_destroy(device, device->fill_bytes);
    if (device->owned)
        device->instance.vkDestroyDevice(device->handle, NULL);
    pthread_mutex_destroy(&device->deadlock.lock);
    pthread_mutex_destroy(&device->placement_lock);
    pthread_mutex_destroy(&device->pages.bind_lock);
    pthread_mutex_destroy(&device->lock);
    free((void *)device->native.queues);
    free(device->stream_queues);
    free(device->queues);
    free(device);
}

void vulkan_queue_lock(struct vulkan_device *device, struct vulkan_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    if (device->native.lock_queue)
        device->native.lock_queue(device->native.lock_context, queue->handle);
}

void vulkan_queue_unlock(struct vulkan_device *device, struct vulkan_queue *queue)
{
    if (device->native.unlock_queue)
        device->native.unlock_queue(device->native.lock_context, queue->handle);
    pthread_mutex_unlock(&queue->lock);
}

static struct vulkan_queue *find_queue(struct vulkan_device *device, VkQueue handle)
{
    for (uint32_t i = 0; i <= device->native.queue_count; i++)
        if (device->queues[i].handle == handle)
            return &device->queues[i];
    return NULL;
}

static void lock_for_application(void *device, VkQueue handle)
{
    struct vulkan_queue *queue = find_queue(device, handle);
    if (queue)
        vulkan_queue_lock(device, queue);
}

static void unlock_for_application(void *device, VkQueue handle)
{
    struct vulkan_queue *queue = find_queue(device, handle);
    if (queue)
        vulkan_queue_unlock(device, queue);
}

gpumem_status vulkan_device_get_native(void *state, gpumem_vulkan_device *out)
{
    struct vulkan_device *device = state;
    gpumem_vulkan_device native = device->native;
    if (!native.lock_queue) {
        native.lock_queue = lock_for_application;
        native.unlock_queue = unlock_for_application;
        native.lock_context = device;
    }
    return vulkan_struct_write(device->services, out, &native, sizeof native,
                               VULKAN_FIRST_DEVICE_SIZE, "gpumem_vulkan_device");
}
