/* Runs the application's own shader, on its own VkDevice, over gpumem's buffers, with a uniform for
 * each dispatch, and checks the answer.
 *
 *     affine affine.spv
 */
#include "application.h"

#include <gpumem/gpumem.h>
#include <gpumem/vulkan.h>

enum {
    COUNT = 1 << 14,
    GROUP_SIZE = 64, /* as in affine.comp */
    DISPATCHES = 500
};

typedef struct affine_step {
    uint32_t factor;
    uint32_t term;
} affine_step;

static void check(gpumem_status status)
{
    if (status != GPUMEM_OK)
        fail("gpumem", gpumem_last_error());
}

/* An odd factor loses no bits, so one wrong step spoils the final value. */
static affine_step step_for(uint32_t dispatch)
{
    return (affine_step){.factor = 2 * dispatch + 3, .term = dispatch + 1};
}

static gpumem_device *wrap(const vulkan_context *context)
{
    gpumem_vulkan_queue queue = {context->queue, context->family};
    gpumem_vulkan_device native = {
        .struct_size = sizeof native,
        .instance = context->instance,
        .physical_device = context->physical_device,
        .device = context->device,
        .features = GPUMEM_VULKAN_TIMELINE_SEMAPHORE,
        .queue_count = 1,
        .queues = &queue,
    };
    if (context->has_sparse_buffers)
        native.features |= GPUMEM_VULKAN_SPARSE_BUFFERS;
    gpumem_device *device;
    check(gpumem_device_wrap(NULL, "vulkan", &native, &device));
    return device;
}

static void dispatch(gpumem_stream *stream, const compute_kernel *kernel, gpumem_buffer *storage,
                     affine_step step)
{
    gpumem_buffer *uniform;
    VkDescriptorBufferInfo storage_range;
    VkDescriptorBufferInfo uniform_range;
    check(gpumem_uniform(stream, &step, sizeof step, &uniform));
    check(gpumem_vulkan_descriptor(storage, &storage_range));
    check(gpumem_vulkan_descriptor(uniform, &uniform_range));

    /* The commands need no barrier, since the stream orders them after its earlier work. */
    VkCommandBuffer commands =
        kernel_record(kernel, &storage_range, &uniform_range, COUNT / GROUP_SIZE);
    VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .commandBufferCount = 1,
                           .pCommandBuffers = &commands};
    check(gpumem_vulkan_submit(stream, 1, &submit, VK_NULL_HANDLE));

    /* Once that is submitted, the memory is kept from its next tenant until the shader has run. */
    gpumem_buffer_release(uniform);
}

static void compute(gpumem_device *device, const compute_kernel *kernel, uint32_t values[COUNT])
{
    const uint64_t size = COUNT * sizeof *values;
    gpumem_stream *stream;
    gpumem_buffer *storage;
    check(gpumem_stream_create(device, &stream));
    check(gpumem_upload(stream, values, size, &storage));
    for (uint32_t i = 0; i < DISPATCHES; i++)
        dispatch(stream, kernel, storage, step_for(i));
    check(gpumem_read(stream, values, storage, 0, size));
    gpumem_buffer_release(storage);
    gpumem_stream_release(stream);
}

static uint32_t expected(uint32_t value)
{
    for (uint32_t i = 0; i < DISPATCHES; i++)
        value = value * step_for(i).factor + step_for(i).term;
    return value;
}

int main(int count, char **arguments)
{
    if (count != 2)
        fail("usage", "affine affine.spv");
    vulkan_context context;
    compute_kernel kernel;
    context_open(&context);
    kernel_create(&kernel, &context, arguments[1], DISPATCHES);

    gpumem_device *device = wrap(&context);
    gpumem_device_info info = {.struct_size = sizeof info};
    check(gpumem_device_get_info(device, &info));
    static uint32_t values[COUNT];
    for (uint32_t i = 0; i < COUNT; i++)
        values[i] = i;
    compute(device, &kernel, values);

    /* The last release waits for gpumem's work and frees its memory, so the VkDevice can follow. */
    gpumem_device_release(device);
    kernel_destroy(&kernel);
    context_close(&context);

    unsigned right = 0;
    for (uint32_t i = 0; i < COUNT; i++)
        right += values[i] == expected(i);
    printf("%u of %d values are right after %d dispatches on %s, %s paging\n", right, COUNT,
           DISPATCHES, info.name, info.capabilities & GPUMEM_DEVICE_PAGING ? "with" : "without");
    return right == COUNT ? EXIT_SUCCESS : EXIT_FAILURE;
}
