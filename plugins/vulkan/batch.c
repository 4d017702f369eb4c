/* Records a stream's commands into pooled command buffers, submits them and recycles them. */
#include "group.h"

#include <inttypes.h>
#include <stdlib.h>

/* Past either of these the device is better off starting than waiting for more. */
#define LONG_BATCH_COMMANDS 256
#define LONG_BATCH_BYTES (UINT64_C(64) << 20)

#define MOST_SPARE_BATCHES 64

void vulkan_semaphore_release(struct vulkan_device *device, struct vulkan_semaphore *semaphore)
{
    if (atomic_fetch_sub(&semaphore->references, 1) != 1)
        return;
    if (!semaphore->is_borrowed)
        device->call.vkDestroySemaphore(device->handle, semaphore->handle, NULL);
    free(semaphore);
}

static void recycle(struct vulkan_stream *stream, struct vulkan_batch *batch)
{
    struct vulkan_device *device = stream->device;
    for (uint32_t i = 0; i < batch->wait_count; i++)
        vulkan_semaphore_release(device, batch->waits[i].semaphore);
    /* Beginning a command buffer resets it, unless it is still recording. */
    if (stream->spare_count == MOST_SPARE_BATCHES || batch->state == VULKAN_BATCH_RECORDING) {
        if (batch->commands)
            device->call.vkFreeCommandBuffers(device->handle, stream->pool, 1, &batch->commands);
        free(batch);
        return;
    }
    *batch = (struct vulkan_batch){.next = stream->spare, .commands = batch->commands};
    stream->spare = batch;
    stream->spare_count++;
}

void vulkan_batch_complete(struct vulkan_stream *stream, uint64_t ticket)
{
    while (stream->oldest && stream->oldest->ticket <= ticket) {
        struct vulkan_batch *batch = stream->oldest;
        stream->oldest = batch->next;
        stream->completed = batch->ticket;
        if (stream->semaphore->is_borrowed)
            stream->semaphore->passed = batch->ticket;
        stream->reached = vulkan_most(stream->reached, batch->value);
        recycle(stream, batch);
    }
    if (!stream->oldest)
        stream->newest = NULL;
}

static gpumem_status read_ticket(struct vulkan_device *device,
                                 const struct vulkan_semaphore *semaphore, uint64_t *out)
{
    gpumem_status status =
        VULKAN_CALL(device, vkGetSemaphoreCounterValue, device->handle, semaphore->handle, out);
    /* Some drivers release their waiters like this when the device hangs. */
    if (!status && *out == UINT64_MAX)
        return VULKAN_FAIL(device->services, GPUMEM_ERROR_DEVICE_LOST,
                           "vkGetSemaphoreCounterValue gave UINT64_MAX, so the device was lost");
    return status;
}

gpumem_status vulkan_batch_poll(struct vulkan_stream *stream)
{
    if (!stream->oldest)
        return GPUMEM_OK;
    uint64_t ticket = 0;
    gpumem_status status = read_ticket(stream->device, stream->semaphore, &ticket);
    if (!status)
        vulkan_batch_complete(stream, ticket);
    return status;
}

void vulkan_batch_free_all(struct vulkan_stream *stream)
{
    vulkan_batch_complete(stream, UINT64_MAX);
    if (stream->held)
        recycle(stream, stream->held);
    free(stream->group);
    while (stream->spare) {
        struct vulkan_batch *batch = stream->spare;
        stream->spare = batch->next;
        free(batch);
    }
}

static gpumem_status take(struct vulkan_stream *stream, struct vulkan_batch **out)
{
    struct vulkan_device *device = stream->device;
    gpumem_status status = stream->spare ? GPUMEM_OK : vulkan_batch_poll(stream);
    if (status)
        return status;
    struct vulkan_batch *batch = stream->spare;
    if (batch) {
        stream->spare = batch->next;
        stream->spare_count--;
        batch->next = NULL;
        *out = batch;
        return GPUMEM_OK;
    }
    batch = calloc(1, sizeof *batch);
    if (!batch)
        return VULKAN_NO_HOST_MEMORY(device->services, "a batch of commands");
    *out = batch;
    if (!stream->pool)
        return GPUMEM_OK;
    VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                        .commandPool = stream->pool,
                                        .commandBufferCount = 1};
    status = VULKAN_CALL(device, vkAllocateCommandBuffers, device->handle, &info, &batch->commands);
    if (status) {
        free(batch);
        *out = NULL;
    }
    return status;
}

/* Barriers are global, since a page can be reached through several buffers. */
static void full_barrier(const struct vulkan_device *device, VkCommandBuffer commands)
{
    VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                               .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                               .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT |
                                                VK_ACCESS_MEMORY_WRITE_BIT |
                                                VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT};
    device->call.vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                                      VK_PIPELINE_STAGE_ALL_COMMANDS_BIT |
                                          VK_PIPELINE_STAGE_HOST_BIT,
                                      0, 1, &barrier, 0, NULL, 0, NULL);
}

static gpumem_status begin(struct vulkan_device *device, struct vulkan_batch *batch)
{
    if (batch->state != VULKAN_BATCH_EMPTY)
        return GPUMEM_OK;
    VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                     .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    gpumem_status status = VULKAN_CALL(device, vkBeginCommandBuffer, batch->commands, &info);
    if (status)
        return status;
    batch->state = VULKAN_BATCH_RECORDING;
    full_barrier(device, batch->commands);
    return GPUMEM_OK;
}

/* Once commands are lost, no later signal could be true, and no retry can help. */
static gpumem_status check_commands(const struct vulkan_stream *stream)
{
    if (!stream->lost_commands)
        return GPUMEM_OK;
    return VULKAN_FAIL(stream->device->services, GPUMEM_ERROR_DEVICE_LOST,
                       "queued transfers were lost when vkEndCommandBuffer failed with %s",
                       vulkan_result_name(stream->lost_commands));
}

/* The runtime frees a lost device's memory at once, and this one is still running. */
static void wait_for_all_queues(struct vulkan_device *device)
{
    for (uint32_t i = 0; i <= device->native.queue_count && device->queues[i].handle; i++) {
        struct vulkan_queue *queue = &device->queues[i];
        vulkan_queue_lock(device, queue);
        (void)device->call.vkQueueWaitIdle(queue->handle);
        vulkan_queue_unlock(device, queue);
    }
}

static gpumem_status end(struct vulkan_stream *stream, struct vulkan_batch *batch)
{
    struct vulkan_device *device = stream->device;
    gpumem_status status = begin(device, batch);
    if (status || batch->state == VULKAN_BATCH_ENDED)
        return status;
    if (batch->command_count) {
        vulkan_group_record(stream);
        full_barrier(device, batch->commands);
    }
    VkResult result = device->call.vkEndCommandBuffer(batch->commands);
    batch->state = result ? VULKAN_BATCH_EMPTY : VULKAN_BATCH_ENDED;
    if (result && batch->command_count) {
        stream->lost_commands = result;
        wait_for_all_queues(device);
        return check_commands(stream);
    }
    return vulkan_check(device->services, "vkEndCommandBuffer", result);
}

static void append(struct vulkan_stream *stream, struct vulkan_batch *batch)
{
    *(stream->newest ? &stream->newest->next : &stream->oldest) = batch;
    stream->newest = batch;
}

static void add_wait(struct vulkan_batch *batch, struct vulkan_wait wait)
{
    for (uint32_t i = 0; i < batch->wait_count; i++) {
        if (batch->waits[i].semaphore == wait.semaphore) {
            batch->waits[i].ticket = vulkan_most(batch->waits[i].ticket, wait.ticket);
            return;
        }
    }
    atomic_fetch_add(&wait.semaphore->references, 1);
    batch->waits[batch->wait_count++] = wait;
}

/* A batch that could not be sent may outlast the application's semaphore. */
static void drop_passed_waits(struct vulkan_device *device, struct vulkan_batch *batch)
{
    for (uint32_t i = batch->wait_count; i--;) {
        if (batch->waits[i].ticket > batch->waits[i].semaphore->passed)
            continue;
        vulkan_semaphore_release(device, batch->waits[i].semaphore);
        batch->waits[i] = batch->waits[--batch->wait_count];
    }
}

/* Holds the queue's lock. */
static gpumem_status send_to(struct vulkan_stream *stream, struct vulkan_queue *queue,
                             const struct vulkan_submits *submits, struct vulkan_batch *closing,
                             struct vulkan_delay *delay)
{
    struct vulkan_record *record;
    gpumem_status status = vulkan_deadlock_admit(stream, queue, submits, delay, &record);
    if (status)
        return status;
    if (queue != stream->queue && stream->submitted)
        add_wait(stream->held, (struct vulkan_wait){stream->semaphore, stream->submitted});
    stream->held->ticket = stream->submitted + 1;
    if (closing)
        closing->ticket = stream->held->ticket;
    status = vulkan_submission_send(stream, queue->handle, submits, closing);
    vulkan_deadlock_settle(stream->device, record, !status);
    return status;
}

/* Sends the held batch and, if there is a `closing` one, the application's in between. A refused
 * submission changes nothing, and can be tried again. */
static gpumem_status send(struct vulkan_stream *stream, const struct vulkan_submits *submits,
                          struct vulkan_batch *closing, struct vulkan_delay *delay)
{
    uint32_t detours = stream->is_transfer ? 0 : stream->device->stream_queue_count;
    gpumem_status status = VULKAN_WOULD_DEADLOCK;
    for (uint32_t detour = 0; status == VULKAN_WOULD_DEADLOCK && detour <= detours; detour++) {
        struct vulkan_queue *queue = vulkan_placement_lock(stream, submits, detour);
        status = send_to(stream, queue, submits, closing, delay);
        vulkan_placement_unlock(stream, queue, !status);
    }
    if (status)
        return status;
    stream->submitted++;
    append(stream, stream->held);
    stream->held = NULL;
    if (closing)
        append(stream, closing);
    return GPUMEM_OK;
}

/* A refused submission may leave an ended batch with no commands. Sending that would put an idle
 * stream behind the wait that caused the refusal. */
static bool has_nothing_to_do(struct vulkan_device *device, const struct vulkan_batch *batch)
{
    if (batch->command_count)
        return false;
    for (uint32_t i = 0; i < batch->wait_count; i++) {
        uint64_t ticket = 0;
        if (read_ticket(device, batch->waits[i].semaphore, &ticket) ||
            ticket < batch->waits[i].ticket)
            return false;
    }
    return true;
}

gpumem_status vulkan_batch_flush(struct vulkan_stream *stream)
{
    gpumem_status status = check_commands(stream);
    if (status || !stream->held)
        return status;
    drop_passed_waits(stream->device, stream->held);
    if (has_nothing_to_do(stream->device, stream->held)) {
        recycle(stream, stream->held);
        stream->held = NULL;
        return GPUMEM_OK;
    }
    status = end(stream, stream->held);
    return status ? status
                  : send(stream, &(struct vulkan_submits){0}, NULL, &(struct vulkan_delay){0});
}

/* Makes sure of a held batch, which is a new one unless the present one `fits`. */
static gpumem_status hold(struct vulkan_stream *stream, bool fits)
{
    gpumem_status status = fits ? check_commands(stream) : vulkan_batch_flush(stream);
    return status || stream->held ? status : take(stream, &stream->held);
}

static gpumem_status hold_open(struct vulkan_stream *stream)
{
    /* Flushing before a command and not after it means that a failure leaves it unrecorded. */
    struct vulkan_batch *batch = stream->held;
    gpumem_status status = hold(stream, batch && batch->state != VULKAN_BATCH_ENDED &&
                                            batch->command_count < LONG_BATCH_COMMANDS &&
                                            batch->bytes < LONG_BATCH_BYTES);
    return status ? status : begin(stream->device, stream->held);
}

gpumem_status vulkan_batch_gather(struct vulkan_stream *stream, uint64_t bytes)
{
    if (!stream->group && !(stream->group = calloc(1, sizeof *stream->group)))
        return VULKAN_NO_HOST_MEMORY(stream->device->services, "a group of image transfers");
    gpumem_status status = hold_open(stream);
    if (status)
        return status;
    stream->held->command_count++;
    stream->held->bytes += bytes;
    return GPUMEM_OK;
}

gpumem_status vulkan_batch_record(struct vulkan_stream *stream, uint64_t count, uint64_t bytes,
                                  VkCommandBuffer *out)
{
    gpumem_status status = hold_open(stream);
    if (status)
        return status;
    struct vulkan_batch *batch = stream->held;
    vulkan_group_record(stream);
    if (batch->command_count)
        vulkan_transfer_barrier(stream, 0, NULL);
    batch->command_count += count;
    batch->bytes += bytes;
    *out = batch->commands;
    return GPUMEM_OK;
}

gpumem_status vulkan_batch_wait(struct vulkan_stream *stream, struct vulkan_wait wait)
{
    /* A batch waits before its first command, and earlier commands need not. */
    struct vulkan_batch *batch = stream->held;
    gpumem_status status = hold(stream, batch && batch->state == VULKAN_BATCH_EMPTY &&
                                            batch->wait_count < VULKAN_BATCH_LEADERS);
    if (status)
        return status;
    add_wait(stream->held, wait);
    return GPUMEM_OK;
}

/* A value that the held batch completes must not wait for the application's work. */
gpumem_status vulkan_batch_submit(struct vulkan_stream *stream,
                                  const struct vulkan_submits *submits, struct vulkan_delay *delay)
{
    struct vulkan_batch *closing = NULL;
    gpumem_status status = hold(stream, !stream->held || !stream->held->value);
    if (!status)
        status = take(stream, &closing);
    if (!status)
        status = end(stream, closing);
    if (!status)
        status = end(stream, stream->held);
    if (!status)
        status = send(stream, submits, closing, delay);
    if (status && closing)
        recycle(stream, closing);
    return status;
}

gpumem_status vulkan_batch_announce(struct vulkan_stream *submissions, uint64_t ticket)
{
    if (ticket < submissions->submitted)
        return VULKAN_FAIL(submissions->device->services, GPUMEM_ERROR_INVALID_ARGUMENT,
                           "the followed semaphore's value cannot fall from %" PRIu64
                           " to %" PRIu64,
                           submissions->submitted, ticket);
    struct vulkan_batch *batch = NULL;
    gpumem_status status = ticket > submissions->submitted ? take(submissions, &batch) : GPUMEM_OK;
    if (batch) {
        batch->ticket = submissions->submitted = ticket;
        append(submissions, batch);
    }
    return status;
}
