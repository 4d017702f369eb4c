/* The application's own commands and semaphores beside gpumem's streams. */
#include "api/bytes.h"
#include "vulkan/application.h"

static gpumem_vulkan_device native_of(const rig *rig)
{
    gpumem_vulkan_device native = {.struct_size = sizeof native};
    MUST(gpumem_vulkan_get_device(rig->device, &native));
    CHECK(native.queues);
    return native;
}

/* The commands have no barrier of their own, so any order comes from gpumem. */
PLAIN_TEST(submit, commands_run_in_stream_order_on_a_device_that_gpumem_opened)
{
    application_shared();
    rig rig = rig_open_by_name("auto", "");
    gpumem_vulkan_device native = native_of(&rig);
    gpumem_buffer *buffers[] = {TAKE(rig.stream, MIB), TAKE(rig.stream, MIB)};
    VkDescriptorBufferInfo from = {0};
    VkDescriptorBufferInfo to = {0};
    MUST(gpumem_vulkan_descriptor(buffers[0], &from));
    MUST(gpumem_vulkan_descriptor(buffers[1], &to));
    VkCommandPool pool = VK_NULL_HANDLE;
    VkCommandBuffer commands = commands_begin(native.device, native.queues[0].family, &pool);
    vk.CmdCopyBuffer(commands, from.buffer, to.buffer, 1,
                     &(VkBufferCopy){from.offset, to.offset, MIB});
    VULKAN(EndCommandBuffer, commands);
    VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .commandBufferCount = 1,
                           .pCommandBuffers = &commands};
    VkFenceCreateInfo unsignalled = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    VkFence fence = VK_NULL_HANDLE;
    VULKAN(CreateFence, native.device, &unsignalled, NULL, &fence);

    PAINT(rig.stream, buffers[0], 1);
    PAINT(rig.stream, buffers[1], 2);
    MUST(gpumem_vulkan_submit(rig.stream, 1, &submit, fence));
    PAINT(rig.stream, buffers[0], 3);
    HOLDS(rig.stream, buffers[1], 1);
    VULKAN(WaitForFences, native.device, 1, &fence, VK_TRUE, UINT64_MAX);
    MUST(gpumem_vulkan_submit(rig.stream, 0, NULL, VK_NULL_HANDLE));
    FAILS(INVALID_ARGUMENT, gpumem_vulkan_submit(rig.stream, 1, NULL, VK_NULL_HANDLE));

    vk.DestroyFence(native.device, fence, NULL);
    vk.DestroyCommandPool(native.device, pool, NULL);
    release_all(buffers, COUNT(buffers));
    rig_close(&rig);
}

static VkResult wait_on_host(VkDevice device, VkSemaphore semaphore, uint64_t value,
                             uint64_t timeout_ns)
{
    VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                .semaphoreCount = 1,
                                .pSemaphores = &semaphore,
                                .pValues = &value};
    return vk.WaitSemaphores(device, &info, timeout_ns);
}

PLAIN_TEST(submit, a_fences_semaphore_reaches_its_value_with_the_work)
{
    rig rig = rig_open("auto", "");
    VkDevice device = native_of(&rig).device;
    gpumem_stream *other = new_stream(&rig);
    gpumem_buffer *buffers[] = {TAKE(rig.stream, KIB), TAKE(other, KIB)};
    gpumem_fence fence;
    VkSemaphore semaphore = VK_NULL_HANDLE;
    uint64_t value = 0;
    gate *gate = HOLD(rig.stream);
    PAINT(rig.stream, buffers[0], 7);
    MUST(gpumem_stream_mark(rig.stream, &fence));
    MUST(gpumem_vulkan_fence_semaphore(fence, &semaphore, &value));
    CHECK(wait_on_host(device, semaphore, value, 0) == VK_TIMEOUT);
    MUST(stream_await(other, semaphore, value));
    MUST(gpumem_copy(other, buffers[1], 0, buffers[0], 0, KIB));
    CHECK(is_held_back(other));
    LET_GO(gate);
    CHECK(wait_on_host(device, semaphore, value, UINT64_MAX) == VK_SUCCESS);
    HOLDS(other, buffers[1], 7);

    FAILS(INVALID_ARGUMENT, gpumem_vulkan_fence_semaphore(fence, NULL, &value));
    FAILS(INVALID_ARGUMENT, gpumem_vulkan_fence_semaphore(fence, &semaphore, NULL));
    fence.value += 1000;
    FAILS(INVALID_ARGUMENT, gpumem_vulkan_fence_semaphore(fence, &semaphore, &value));
    value = 1;
    MUST(gpumem_vulkan_fence_semaphore((gpumem_fence){0}, &semaphore, &value));
    CHECK(semaphore == VK_NULL_HANDLE && value == 0);
    release_all(buffers, COUNT(buffers));
    gpumem_stream_release(other);
    rig_close(&rig);
}

/* The relay passes each queue several times, in both directions of the streams' creation. */
PLAIN_TEST(submit, more_streams_than_queues_relay_a_buffer)
{
    rig rig = rig_open("auto", "");
    gpumem_stream *streams[50];
    gpumem_buffer *buffers[COUNT(streams)];
    CHECK(backend_queue_count() < COUNT(streams));
    for (size_t i = 0; i < COUNT(streams); i++) {
        streams[i] = new_stream(&rig);
        buffers[i] = TAKE_WITH(streams[i], KIB, .flags = GPUMEM_ALLOC_ZEROED);
    }
    gate *gate = HOLD(streams[0]);
    PAINT(streams[0], buffers[0], 9);
    size_t from = 0;
    for (size_t step = 1; step < COUNT(streams); step++) {
        size_t to = step * 21 % COUNT(streams);
        gpumem_fence fence;
        MUST(gpumem_stream_mark(streams[from], &fence));
        MUST(gpumem_stream_wait(streams[to], fence));
        MUST(gpumem_copy(streams[to], buffers[to], 0, buffers[from], 0, KIB));
        from = to;
    }
    CHECK(is_held_back(streams[from]));
    LET_GO(gate);
    HOLDS(streams[from], buffers[from], 9);
    release_all(buffers, COUNT(buffers));
    for (size_t i = 0; i < COUNT(streams); i++)
        gpumem_stream_release(streams[i]);
    rig_close(&rig);
}

PLAIN_TEST(submit, streams_have_a_queue_each_while_there_are_enough)
{
    need_queues(2);
    rig rig = rig_open("auto", "");
    gpumem_stream *streams[MOST_QUEUES] = {0};
    for (int i = 0; i < 5; i++)
        gpumem_stream_release(new_stream(&rig));
    for (unsigned i = 1; i < backend_queue_count(); i++)
        streams[i] = new_stream(&rig);
    gpumem_buffer *buffer = TAKE(rig.stream, KIB);
    gate *gate = HOLD(rig.stream);
    for (unsigned i = 1; i < backend_queue_count(); i++) {
        PAINT(streams[i], buffer, (uint8_t)i);
        HOLDS(streams[i], buffer, (uint8_t)i);
        gpumem_stream_release(streams[i]);
    }
    LET_GO(gate);
    gpumem_buffer_release(buffer);
    rig_close(&rig);
}
