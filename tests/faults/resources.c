/* The chapters on Vulkan's resources, and on streams that follow the application's submissions. */
#include "faults/chapters.h"
#include "faults/steps.h"

#include "vulkan/application.h"

#include <string.h>

enum {
    SIDE = 16
};

static const VkImageCreateInfo square = {.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                                         .imageType = VK_IMAGE_TYPE_2D,
                                         .format = VK_FORMAT_R8G8B8A8_UINT,
                                         .extent = {SIDE, SIDE, 1},
                                         .mipLevels = 1,
                                         .arrayLayers = 1,
                                         .samples = VK_SAMPLE_COUNT_1_BIT,
                                         .usage = VK_IMAGE_USAGE_TRANSFER_SRC_BIT |
                                                  VK_IMAGE_USAGE_TRANSFER_DST_BIT};

static void hand_back(void *count)
{
    __atomic_fetch_sub((unsigned *)count, 1, __ATOMIC_SEQ_CST);
}

/* Each resource's callback must have run once by the end of the run. */
static gpumem_buffer *create(gpumem_stream *stream, gpumem_vulkan_request request, uint32_t flags)
{
    gpumem_alloc_options options = {.struct_size = sizeof options, .flags = flags, .tag = "made"};
    gpumem_buffer *made = NULL;
    request.struct_size = sizeof request;
    bool is_made = TRY(gpumem_vulkan_create(stream, &request, &options, &made, NULL));
    CHECK(is_made == (made != NULL));
    if (made) {
        __atomic_fetch_add(&now.imports, 1, __ATOMIC_SEQ_CST);
        MUST(gpumem_resource_set_callback(made, hand_back, &now.imports));
    }
    return made;
}

static item take_vkbuffer(gpumem_stream *stream, VkMemoryPropertyFlags required, uint32_t flags)
{
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .size = KIB,
                               .usage = VK_BUFFER_USAGE_INDEX_BUFFER_BIT};
    gpumem_vulkan_request request = {.buffer = &info, .required = required};
    return item_of(stream, create(stream, request, flags));
}

/* A transfer that fails leaves the layout unknown, so these are ones that can be made again. */
static void use_an_image(gpumem_stream *stream, uint32_t flags)
{
    gpumem_buffer *image = create(stream, (gpumem_vulkan_request){.image = &square}, flags);
    gpumem_vulkan_image_region all = {.struct_size = sizeof all,
                                      .subresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
                                      .extent = square.extent,
                                      .after = VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL};
    uint8_t back[4 * SIDE * SIDE] = {0};
    if (image && TRY(gpumem_vulkan_write_image(stream, image, &all, given.bytes, sizeof back))) {
        all.before = all.after;
        if (TRY(gpumem_vulkan_read_image(stream, back, sizeof back, image, &all)))
            CHECK(memcmp(back, given.bytes, sizeof back) == 0);
    }
    gpumem_buffer_release(image);
}

/* After a wait that no stream has signalled, gpumem's own next submission needs a record too. */
static void use_an_image_between_semaphores(gpumem_stream *stream)
{
    VkDevice device = application_shared()->native.device;
    VkSemaphore timeline = timeline_create(device);
    semaphore_signal(device, timeline, 1);
    (void)TRY(stream_await(stream, timeline, 1));
    use_an_image(stream, 0);
    (void)TRY(stream_signal(stream, timeline, 2));
    VULKAN(DeviceWaitIdle, device);
    vk.DestroySemaphore(device, timeline, NULL);
}

void chapter_resources(void)
{
    use_an_image_between_semaphores(FIRST);
    use_an_image(FIRST, GPUMEM_ALLOC_DEDICATED);
    item_keep(take_vkbuffer(FIRST, 0, GPUMEM_ALLOC_ZEROED));
    item visible = take_vkbuffer(SECOND, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT, 0);
    item_drop(&visible);
    VkMemoryRequirements needs = {KIB, KIB, UINT32_MAX};
    gpumem_buffer_release(create(FIRST, (gpumem_vulkan_request){.memory = &needs}, 0));
}

/* A frame with no commands, which waits for the uploads. */
static void submit_frame(gpumem_stream *stream, VkSemaphore done, uint64_t frame)
{
    const gpumem_vulkan_device *native = &application_shared()->native;
    VkSemaphore uploads = VK_NULL_HANDLE;
    uint64_t uploaded = 0;
    uint32_t waits = TRY(gpumem_vulkan_uploads(stream, &uploads, &uploaded));
    VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    VkTimelineSemaphoreSubmitInfo values = {
        VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, NULL, waits, &uploaded, 1, &frame};
    VkSubmitInfo submit = {
        VK_STRUCTURE_TYPE_SUBMIT_INFO, &values, waits, &uploads, &stage, 0, NULL, 1, &done};
    native->lock_queue(native->lock_context, native->queues[0].queue);
    VULKAN(QueueSubmit, native->queues[0].queue, 1, &submit, VK_NULL_HANDLE);
    native->unlock_queue(native->lock_context, native->queues[0].queue);
    VkSemaphoreWaitInfo wait = {VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, NULL, 0, 1, &done, &frame};
    if (!TRY(gpumem_vulkan_submitted(stream, frame)))
        VULKAN(WaitSemaphores, native->device, &wait, UINT64_MAX);
}

void chapter_following(void)
{
    VkDevice device = application_shared()->native.device;
    gpumem_vulkan_stream_options options = {.struct_size = sizeof options,
                                            .follows = timeline_create(device)};
    gpumem_stream *stream = NULL;
    if (TRY(gpumem_vulkan_create_stream(now.device, &options, &stream))) {
        item items[] = {take_vkbuffer(stream, 0, 0), TAKE(stream, KIB), TAKE(FIRST, KIB)};
        if (items[2].buffer)
            (void)TRY(gpumem_buffer_use(items[2].buffer, stream));
        submit_frame(stream, options.follows, 1);
        for (size_t i = 0; i < COUNT(items); i++)
            item_drop(&items[i]);
        submit_frame(stream, options.follows, 2);
        gpumem_buffer_release(create(stream, (gpumem_vulkan_request){.image = &square}, 0));
        gpumem_stream_release(stream);
    }
    vk.DestroySemaphore(device, options.follows, NULL);
}
