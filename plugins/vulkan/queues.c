/* Streams as the runtime and the application see them: their lives and their timelines. */
#include "stream.h"

#include <inttypes.h>
#include <stdlib.h>

/* Creates the semaphore unless it is `borrowed`. */
static gpumem_status make_semaphore(struct vulkan_device *device, VkSemaphore borrowed,
                                    struct vulkan_semaphore **out)
{
    struct vulkan_semaphore *semaphore = malloc(sizeof *semaphore);
    if (!semaphore)
        return VULKAN_NO_HOST_MEMORY(device->services, "a stream");
    *semaphore = (struct vulkan_semaphore){
        .handle = borrowed, .references = 1, .is_gate = borrowed, .is_borrowed = borrowed};
    VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                      .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type};
    gpumem_status status = borrowed ? GPUMEM_OK
                                    : VULKAN_CALL(device, vkCreateSemaphore, device->handle, &info,
                                                  NULL, &semaphore->handle);
    if (status)
        free(semaphore);
    else
        *out = semaphore;
    return status;
}

gpumem_status vulkan_semaphore_create(struct vulkan_device *device, struct vulkan_semaphore **out)
{
    return make_semaphore(device, VK_NULL_HANDLE, out);
}

bool vulkan_is_pending(const struct vulkan_device *device, struct vulkan_wait wait)
{
    uint64_t reached = 0;
    return wait.ticket && (device->call.vkGetSemaphoreCounterValue(
                               device->handle, wait.semaphore->handle, &reached) ||
                           reached < wait.ticket);
}

/* With a `followed` semaphore, it stands for the application's own submissions. */
static gpumem_status make_stream(struct vulkan_device *device, bool is_transfer,
                                 VkSemaphore followed, void **out)
{
    struct vulkan_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return VULKAN_NO_HOST_MEMORY(device->services, "a stream");
    stream->is_transfer = is_transfer && device->families.transfer_queue;
    stream->family = stream->is_transfer ? device->native.transfer_queue.family
                                         : device->native.queues[0].family;
    VkCommandPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT |
                                             VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = stream->family};
    gpumem_status status = make_semaphore(device, followed, &stream->semaphore);
    if (!status && !followed)
        status =
            VULKAN_CALL(device, vkCreateCommandPool, device->handle, &info, NULL, &stream->pool);
    if (status) {
        if (stream->semaphore)
            vulkan_semaphore_release(device, stream->semaphore);
        free(stream);
        return status;
    }
    stream->device = device;
    vulkan_placement_join(stream);
    pthread_mutex_init(&stream->lock, NULL);
    *out = stream;
    return GPUMEM_OK;
}

static gpumem_status create(void *state, void **out)
{
    return make_stream(state, false, VK_NULL_HANDLE, out);
}

static VkResult await_ticket(const struct vulkan_stream *stream, uint64_t ticket,
                             uint64_t timeout_ns)
{
    VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                .semaphoreCount = 1,
                                .pSemaphores = &stream->semaphore->handle,
                                .pValues = &ticket};
    return stream->device->call.vkWaitSemaphores(stream->device->handle, &info, timeout_ns);
}

static void destroy(void *queue)
{
    struct vulkan_stream *stream = queue;
    struct vulkan_device *device = stream->device;
    /* Batches that no signal covers may still be running, if the last signal failed. */
    if (stream->oldest)
        (void)await_ticket(stream, stream->submitted, UINT64_MAX);
    vulkan_placement_leave(stream);
    vulkan_batch_free_all(stream);
    if (stream->pool)
        device->call.vkDestroyCommandPool(device->handle, stream->pool, NULL);
    vulkan_semaphore_release(device, stream->semaphore);
    if (stream->gate)
        vulkan_semaphore_release(device, stream->gate);
    pthread_mutex_destroy(&stream->lock);
    free(stream);
}

static gpumem_status create_described(void *state, const void *description, void **out,
                                      void **submissions)
{
    struct vulkan_device *device = state;
    gpumem_vulkan_stream_options options;
    gpumem_status status =
        VULKAN_READ(device->services, gpumem_vulkan_stream_options, &options, description);
    if (status)
        return status;
    if (options.flags & ~(uint32_t)GPUMEM_VULKAN_STREAM_TRANSFER)
        return VULKAN_FAIL(device->services, GPUMEM_ERROR_INVALID_ARGUMENT,
                           "gpumem_vulkan_stream_options.flags has unknown flags 0x%" PRIx32,
                           options.flags & ~(uint32_t)GPUMEM_VULKAN_STREAM_TRANSFER);
    status = make_stream(device, options.flags, VK_NULL_HANDLE, out);
    if (!status && options.follows &&
        (status = make_stream(device, false, options.follows, submissions)))
        destroy(*out);
    return status;
}

static gpumem_status announce(void *submissions, uint64_t value)
{
    struct vulkan_stream *stream = submissions;
    pthread_mutex_lock(&stream->lock);
    gpumem_status status = vulkan_batch_announce(stream, value);
    pthread_mutex_unlock(&stream->lock);
    return status;
}

static gpumem_status signal_value(void *queue, uint64_t value)
{
    struct vulkan_stream *stream = queue;
    pthread_mutex_lock(&stream->lock);
    gpumem_status status = vulkan_batch_flush(stream);
    if (!status)
        *(stream->newest ? &stream->newest->value : &stream->reached) = value;
    pthread_mutex_unlock(&stream->lock);
    return status;
}

static gpumem_status signal_later(void *queue, uint64_t value)
{
    struct vulkan_stream *stream = queue;
    pthread_mutex_lock(&stream->lock);
    bool is_held = stream->held && stream->held->command_count;
    if (is_held)
        stream->held->value = value;
    pthread_mutex_unlock(&stream->lock);
    return is_held ? GPUMEM_OK : signal_value(queue, value);
}

/* Holds the lock. Submits the held batch if signal_later has left a value in it. */
static gpumem_status send_late_signal(struct vulkan_stream *stream)
{
    return stream->held && stream->held->value ? vulkan_batch_flush(stream) : GPUMEM_OK;
}

/* What was submitted is waited for even if the rest cannot be. */
static gpumem_status finish(void *queue)
{
    struct vulkan_stream *stream = queue;
    pthread_mutex_lock(&stream->lock);
    gpumem_status status = vulkan_batch_flush(stream);
    uint64_t ticket = stream->submitted;
    pthread_mutex_unlock(&stream->lock);
    VkResult result = await_ticket(stream, ticket, UINT64_MAX);
    return status ? status : vulkan_check(stream->device->services, "vkWaitSemaphores", result);
}

static gpumem_status poll_value(void *queue, uint64_t *out)
{
    struct vulkan_stream *stream = queue;
    pthread_mutex_lock(&stream->lock);
    gpumem_status status = send_late_signal(stream);
    if (!status)
        status = vulkan_batch_poll(stream);
    *out = stream->reached;
    pthread_mutex_unlock(&stream->lock);
    return status;
}

/* The semaphore's value at which the runtime's `value` is reached, and whether it is known to be.
 */
static gpumem_status find_ticket(struct vulkan_stream *stream, uint64_t value, uint64_t *ticket,
                                 bool *reached)
{
    pthread_mutex_lock(&stream->lock);
    *reached = value <= stream->reached;
    gpumem_status status = *reached ? GPUMEM_OK : send_late_signal(stream);
    const struct vulkan_batch *batch = *reached ? NULL : stream->oldest;
    while (batch && batch->value < value)
        batch = batch->next;
    *ticket = batch ? batch->ticket : stream->completed;
    pthread_mutex_unlock(&stream->lock);
    if (!status && !*reached && !batch)
        return VULKAN_FAIL(stream->device->services, GPUMEM_ERROR_INVALID_ARGUMENT,
                           "the stream has made no fence with the value %" PRIu64, value);
    return status;
}

static gpumem_status wait_value(void *queue, uint64_t value, uint64_t timeout_ns)
{
    struct vulkan_stream *stream = queue;
    uint64_t ticket;
    bool reached;
    gpumem_status status = find_ticket(stream, value, &ticket, &reached);
    if (status || reached)
        return status;
    VkResult result = await_ticket(stream, ticket, timeout_ns);
    if (result == VK_TIMEOUT)
        return GPUMEM_ERROR_TIMEOUT;
    status = vulkan_check(stream->device->services, "vkWaitSemaphores", result);
    if (status)
        return status;
    pthread_mutex_lock(&stream->lock);
    status = vulkan_batch_poll(stream); /* which tells completion from a hang */
    /* The application's semaphore may be gone before a poll works again. */
    if (status && status != GPUMEM_ERROR_DEVICE_LOST && stream->semaphore->is_borrowed) {
        vulkan_batch_complete(stream, ticket);
        status = GPUMEM_OK;
    }
    pthread_mutex_unlock(&stream->lock);
    return status;
}

/* What is waited for was submitted earlier, so it is never behind the wait on a shared queue. */
static gpumem_status wait_queue(void *queue, void *other, uint64_t value)
{
    struct vulkan_stream *stream = queue;
    struct vulkan_stream *leader = other;
    struct vulkan_wait wait = {.semaphore = leader->semaphore};
    bool reached;
    gpumem_status status = find_ticket(leader, value, &wait.ticket, &reached);
    if (status || reached)
        return status;
    pthread_mutex_lock(&stream->lock);
    status = vulkan_batch_wait(stream, wait);
    pthread_mutex_unlock(&stream->lock);
    return status;
}

static gpumem_status submit(struct vulkan_stream *stream, const struct vulkan_submits *submits)
{
    const gpumem_services *services = stream->device->services;
    uint32_t count = submits->count;
    if (count && !submits->first && !submits->second)
        return VULKAN_FAIL(services, GPUMEM_ERROR_INVALID_ARGUMENT,
                           "submits is NULL, but count is %" PRIu32, count);
    if (count > UINT32_MAX - 2)
        return VULKAN_FAIL(services, GPUMEM_ERROR_INVALID_ARGUMENT,
                           "%" PRIu32 " submissions are too many for one call", count);
    for (uint32_t i = 0; i < count; i++)
        if (submits->first ? submits->first[i].sType != VK_STRUCTURE_TYPE_SUBMIT_INFO
                           : submits->second[i].sType != VK_STRUCTURE_TYPE_SUBMIT_INFO_2_KHR)
            return VULKAN_FAIL(services, GPUMEM_ERROR_INVALID_ARGUMENT,
                               "submits[%" PRIu32 "].sType is not VK_STRUCTURE_TYPE_SUBMIT_INFO%s",
                               i, submits->first ? "" : "_2");
    /* Other threads poll this stream when they allocate, so its lock is free during a pause. */
    struct vulkan_delay delay = {0};
    gpumem_status status;
    do {
        pthread_mutex_lock(&stream->lock);
        status = count || submits->fence ? vulkan_batch_submit(stream, submits, &delay)
                                         : vulkan_batch_flush(stream);
        pthread_mutex_unlock(&stream->lock);
    } while (status == VULKAN_WOULD_DEADLOCK && !(status = vulkan_deadlock_pause(stream, &delay)));
    return status;
}

gpumem_status vulkan_stream_submit(void *state, uint32_t count, const VkSubmitInfo *submits,
                                   VkFence fence)
{
    return submit(state,
                  &(struct vulkan_submits){.count = count, .first = submits, .fence = fence});
}

gpumem_status vulkan_stream_submit2(void *state, uint32_t count, const void *submits, VkFence fence)
{
    struct vulkan_stream *stream = state;
    if (!(stream->device->native.features & GPUMEM_VULKAN_SYNCHRONIZATION_2) ||
        !stream->device->call.vkQueueSubmit2)
        return VULKAN_FAIL(
            stream->device->services, GPUMEM_ERROR_UNSUPPORTED,
            "vkQueueSubmit2 needs a device that was created with synchronization2, and "
            "wrapped with GPUMEM_VULKAN_SYNCHRONIZATION_2");
    return submit(stream,
                  &(struct vulkan_submits){.count = count, .second = submits, .fence = fence});
}

static gpumem_status check_outputs(const struct vulkan_stream *stream, const VkSemaphore *semaphore,
                                   const uint64_t *value)
{
    return semaphore && value ? GPUMEM_OK
                              : VULKAN_FAIL(stream->device->services, GPUMEM_ERROR_INVALID_ARGUMENT,
                                            "%s is NULL", semaphore ? "value" : "semaphore");
}

gpumem_status vulkan_stream_uploads(void *state, VkSemaphore *semaphore, uint64_t *value)
{
    struct vulkan_stream *stream = state;
    gpumem_status status = check_outputs(stream, semaphore, value);
    if (status)
        return status;
    pthread_mutex_lock(&stream->lock);
    status = vulkan_batch_flush(stream);
    *semaphore = status ? VK_NULL_HANDLE : stream->semaphore->handle;
    *value = status ? 0 : stream->submitted;
    pthread_mutex_unlock(&stream->lock);
    return status;
}

uint32_t vulkan_stream_family(void *state)
{
    const struct vulkan_stream *stream = state;
    return stream->family;
}

gpumem_status vulkan_stream_fence_semaphore(void *state, uint64_t fence_value,
                                            VkSemaphore *semaphore, uint64_t *value)
{
    struct vulkan_stream *stream = state;
    gpumem_status status = check_outputs(stream, semaphore, value);
    if (status)
        return status;
    uint64_t ticket;
    bool reached;
    status = find_ticket(stream, fence_value, &ticket, &reached);
    *semaphore = status ? VK_NULL_HANDLE : stream->semaphore->handle;
    *value = status ? 0 : ticket;
    return status;
}

const gpumem_queues vulkan_queues = {
    .struct_size = sizeof vulkan_queues,
    .create = create,
    .destroy = destroy,
    .signal = signal_value,
    .poll = poll_value,
    .wait = wait_value,
    .wait_queue = wait_queue,
    .copy = vulkan_copy,
    .fill = vulkan_fill,
    .copy_2d = vulkan_copy_2d,
    .retire = vulkan_placement_retire,
    .finish = finish,
    .wait_gate = vulkan_gate_wait,
    .open_gate = vulkan_gate_open,
    .signal_later = signal_later,
    .create_described = create_described,
    .announce = announce,
};
