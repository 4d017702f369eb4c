/* The Vulkan backend as the tests see it. They wrap one device of their own, since gates and
 * imported buffers must outlive gpumem's device, and a real driver takes long to make another. */
#include "api/backend_entry.h"
#include "vulkan/application.h"

#include <unistd.h>

enum {
    GATES = 1 << 12,
    IMPORTS = 16,
    CLOSING_POLLS = 10000
};

static application *shared;
/* Queued work names a gate's semaphore after it has opened, so all are kept to the end. */
static VkSemaphore gates[GATES];
static atomic_uint gates_used;
static own_buffer imports[IMPORTS];

application *application_shared(void)
{
    if (!shared)
        shared = application_create(ALL_FEATURES);
    return shared;
}

static const void *vulkan_device(void)
{
    return &application_shared()->native;
}

static bool vulkan_lacks_paging(void)
{
    return !(application_shared()->native.features & GPUMEM_VULKAN_SPARSE_BUFFERS);
}

static unsigned vulkan_queue_count(void)
{
    return application_shared()->general_queues;
}

static void *vulkan_hold(gpumem_stream *stream)
{
    gpumem_vulkan_device native = {.struct_size = sizeof native};
    NEED(gpumem_vulkan_get_device(gpumem_stream_device(stream), &native) == GPUMEM_OK);
    NEED(native.device == application_shared()->native.device);
    unsigned index = atomic_fetch_add(&gates_used, 1);
    NEED(index < GATES);
    gates[index] = timeline_create(native.device);
    NEED(stream_await(stream, gates[index], 1) == GPUMEM_OK);
    return gates[index];
}

static void vulkan_let_go(void *held)
{
    semaphore_signal(shared->native.device, held, 1);
}

static own_buffer *import_of(uint64_t handle)
{
    size_t index = 0;
    while ((uint64_t)imports[index].buffer != handle)
        NEED(++index < IMPORTS);
    return &imports[index];
}

static uint64_t vulkan_memory_create(uint64_t size)
{
    own_buffer *vacant = import_of(0);
    *vacant = own_buffer_create(application_shared(), size);
    return (uint64_t)vacant->buffer;
}

static void vulkan_memory_destroy(uint64_t handle)
{
    own_buffer *found = import_of(handle);
    own_buffer_destroy(shared, *found);
    *found = (own_buffer){0};
}

/* A device that had work left closes on a thread of its own. */
static const char *vulkan_complaint(void)
{
    for (int polls = 0; watch.objects || watch.allocations; usleep(1000))
        if (++polls == CLOSING_POLLS)
            return "the driver still holds memory, buffers, semaphores, fences or command pools";
    return watch.unlocked_queue_calls ? "a queue was used without the application's lock" : NULL;
}

static void vulkan_finish(void)
{
    if (!shared)
        return;
    VULKAN(DeviceWaitIdle, shared->native.device);
    while (gates_used)
        vk.DestroySemaphore(shared->native.device, gates[--gates_used], NULL);
    application_destroy(shared);
    shared = NULL;
}

const backend vulkan_backend = {
    .name = "vulkan",
    .settings = "",
    .needs_staging = true,
    .hold = vulkan_hold,
    .let_go = vulkan_let_go,
    .memory_create = vulkan_memory_create,
    .memory_destroy = vulkan_memory_destroy,
    .device = vulkan_device,
    .lacks_paging = vulkan_lacks_paging,
    .queue_count = vulkan_queue_count,
    .complaint = vulkan_complaint,
    .finish = vulkan_finish,
};
