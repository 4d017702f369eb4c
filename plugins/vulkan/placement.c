/* Chooses the VkQueue for each of a stream's submissions.
 *
 * A submission that waits for the application's semaphore holds up all later ones on its queue, and
 * the one that signals the semaphore may be among those. So such a submission is noted as blocking
 * until it completes, and other streams move off its queue. A stream blocks at most one queue,
 * since it never leaves the one that it blocks.
 *
 * Keeping the submission back until its semaphore is signalled would need no second queue. But a
 * present or vkDeviceWaitIdle would not cover it, and Vulkan cannot tell which semaphores are of
 * the timeline kind, whose value may be read. */
#include "stream.h"

static struct vulkan_queue *stream_queue(struct vulkan_device *device, uint32_t index)
{
    return &device->queues[device->stream_queues[index]];
}

void vulkan_placement_join(struct vulkan_stream *stream)
{
    struct vulkan_device *device = stream->device;
    pthread_mutex_lock(&device->lock);
    stream->queue = stream_queue(device, 0);
    for (uint32_t i = 1; i < device->stream_queue_count; i++)
        if (stream_queue(device, i)->stream_count < stream->queue->stream_count)
            stream->queue = stream_queue(device, i);
    stream->queue->stream_count++;
    pthread_mutex_unlock(&device->lock);
}

void vulkan_placement_retire(struct vulkan_stream *stream)
{
    pthread_mutex_lock(&stream->device->lock);
    if (!stream->retired)
        stream->queue->stream_count--;
    stream->retired = true;
    pthread_mutex_unlock(&stream->device->lock);
}

void vulkan_placement_leave(struct vulkan_stream *stream)
{
    vulkan_placement_retire(stream);
    if (!atomic_load(&stream->semaphore->last_blocked))
        return;
    pthread_mutex_lock(&stream->queue->lock);
    if (stream->queue->blocker == stream->semaphore)
        stream->queue->blocker = NULL;
    pthread_mutex_unlock(&stream->queue->lock);
}

/* Whether the application's semaphore may be keeping a stream from `ticket`. If the driver does not
 * answer, it may. */
static bool may_be_blocked(const struct vulkan_device *device, struct vulkan_semaphore *semaphore,
                           uint64_t ticket)
{
    uint64_t blocked = vulkan_least(ticket, atomic_load(&semaphore->last_blocked));
    uint64_t reached = 0;
    return blocked &&
           (device->call.vkGetSemaphoreCounterValue(device->handle, semaphore->handle, &reached) ||
            reached < blocked);
}

/* Holds the queue's lock. */
static bool is_blocked_for(const struct vulkan_stream *stream, struct vulkan_queue *queue)
{
    if (!queue->blocker || queue->blocker == stream->semaphore)
        return false;
    if (!may_be_blocked(stream->device, queue->blocker, UINT64_MAX))
        queue->blocker = NULL;
    return queue->blocker;
}

/* Of the queues that are not blocked, the one with the fewest streams; or NULL. */
static struct vulkan_queue *find_refuge(const struct vulkan_stream *stream)
{
    struct vulkan_device *device = stream->device;
    struct vulkan_queue *best = NULL;
    uint32_t fewest = UINT32_MAX;
    for (uint32_t i = 0; i < device->stream_queue_count; i++) {
        struct vulkan_queue *queue = stream_queue(device, i);
        pthread_mutex_lock(&queue->lock);
        bool blocked = is_blocked_for(stream, queue);
        pthread_mutex_unlock(&queue->lock);
        pthread_mutex_lock(&device->lock);
        if (!blocked && queue->stream_count < fewest) {
            fewest = queue->stream_count;
            best = queue;
        }
        pthread_mutex_unlock(&device->lock);
    }
    return best;
}

static void move(struct vulkan_stream *stream, struct vulkan_queue *to)
{
    stream->has_moved = stream->has_moved || stream->oldest;
    pthread_mutex_lock(&stream->device->lock);
    if (!stream->retired) {
        stream->queue->stream_count--;
        to->stream_count++;
    }
    stream->queue = to;
    pthread_mutex_unlock(&stream->device->lock);
}

/* Another thread may block the refuge before it is locked, hence the loop. */
void vulkan_placement_lock(struct vulkan_stream *stream)
{
    vulkan_queue_lock(stream->device, stream->queue);
    while (is_blocked_for(stream, stream->queue)) {
        vulkan_queue_unlock(stream->device, stream->queue);
        struct vulkan_queue *refuge = find_refuge(stream);
        if (refuge)
            move(stream, refuge);
        vulkan_queue_lock(stream->device, stream->queue);
        if (!refuge)
            return;
    }
}

static bool follows_blocked_work(const struct vulkan_stream *stream)
{
    const struct vulkan_batch *batch = stream->held;
    for (uint32_t i = 0; i < batch->wait_count; i++)
        if (may_be_blocked(stream->device, batch->waits[i].semaphore, batch->waits[i].ticket))
            return true;
    return stream->has_moved && may_be_blocked(stream->device, stream->semaphore, UINT64_MAX);
}

/* A stream that merely had to go behind a blocker does not take its place. Otherwise two busy
 * streams on one queue would keep it blocked for good. */
void vulkan_placement_note(struct vulkan_stream *stream, bool awaits_application)
{
    struct vulkan_queue *queue = stream->queue;
    if (awaits_application || follows_blocked_work(stream))
        queue->blocker = stream->semaphore;
    else if (!queue->blocker || queue->blocker == stream->semaphore)
        return;
    atomic_store(&stream->semaphore->last_blocked, stream->held->ticket);
}
