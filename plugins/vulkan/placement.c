/* Chooses the VkQueue for each of a stream's submissions.
 *
 * A submission is *blocking* if it waits for a timeline value of the application's or for a closed
 * gate, directly or through another stream. It holds up all later submissions on its queue, and the
 * one that signals the value may be among those. So each stream has a *home* queue, and is a
 * *guest* on another while some other stream blocks its home. A queue that nobody blocks is
 * *clear*.
 *
 * Keeping a blocking submission back until its value is signalled would need no second queue. But a
 * present or vkDeviceWaitIdle would not cover it, and Vulkan does not tell which semaphores are of
 * the timeline kind, whose value may be read. For that reason, too, a submission counts as blocking
 * until it has completed. deadlock.c turns a signal away from a queue where it could never run. */
#include "points.h"

static struct vulkan_queue *stream_queue(struct vulkan_device *device, uint32_t index)
{
    return &device->queues[device->stream_queues[index]];
}

void vulkan_placement_join(struct vulkan_stream *stream)
{
    struct vulkan_device *device = stream->device;
    /* These two kinds of stream load no home, as if they were retired. */
    if ((stream->retired = stream->is_transfer || !stream->pool)) {
        stream->queue = device->families.transfer_queue;
        return;
    }
    pthread_mutex_lock(&device->placement_lock);
    for (uint32_t i = 1; i < device->home_count; i++)
        if (stream_queue(device, i)->stream_count <
            stream_queue(device, stream->home)->stream_count)
            stream->home = i;
    stream->queue = stream_queue(device, stream->home);
    stream->queue->stream_count++;
    pthread_mutex_unlock(&device->placement_lock);
}

void vulkan_placement_retire(void *queue)
{
    struct vulkan_stream *stream = queue;
    pthread_mutex_lock(&stream->device->placement_lock);
    if (!stream->retired)
        stream_queue(stream->device, stream->home)->stream_count--;
    stream->retired = true;
    pthread_mutex_unlock(&stream->device->placement_lock);
}

/* Holds the placement lock. */
static void set_held_by(struct vulkan_stream *stream, struct vulkan_wait blocker)
{
    if (blocker.ticket)
        atomic_fetch_add(&blocker.semaphore->references, 1);
    if (stream->semaphore->held_by.ticket)
        vulkan_semaphore_release(stream->device, stream->semaphore->held_by.semaphore);
    stream->semaphore->held_by = blocker;
}

void vulkan_placement_leave(struct vulkan_stream *stream)
{
    struct vulkan_device *device = stream->device;
    vulkan_placement_retire(stream);
    pthread_mutex_lock(&device->placement_lock);
    for (uint32_t i = 0; i <= device->native.queue_count; i++)
        if (device->queues[i].blocker.semaphore == stream->semaphore)
            device->queues[i].blocker = (struct vulkan_wait){0};
    set_held_by(stream, (struct vulkan_wait){0});
    pthread_mutex_unlock(&device->placement_lock);
}

/* The static functions from here on hold the placement lock. */

/* Whether the ticket is a closed gate's, or a blocking submission may be keeping a stream from it.
 */
static bool is_held_up(const struct vulkan_device *device, struct vulkan_wait wait)
{
    return (wait.semaphore->is_gate || vulkan_is_pending(device, wait.semaphore->held_by)) &&
           vulkan_is_pending(device, wait);
}

static bool will_block(const struct vulkan_stream *stream, const struct vulkan_submits *submits)
{
    /* A binary semaphore's signal is always submitted before its wait, and needs no value. */
    for (struct vulkan_cursor cursor = {.submits = submits}; vulkan_cursor_next(&cursor);)
        if (!cursor.is_signal)
            return true;
    for (uint32_t i = 0; i < stream->held->wait_count; i++)
        if (is_held_up(stream->device, stream->held->waits[i]))
            return true;
    return false;
}

static bool is_clear(const struct vulkan_device *device, struct vulkan_queue *queue)
{
    if (!vulkan_is_pending(device, queue->blocker))
        queue->blocker = (struct vulkan_wait){0};
    if (queue->blocker.semaphore || queue->is_being_blocked)
        return false;
    queue->has_guest = false;
    return true;
}

/* A stream's queues from best to worst: its home, the spare ones, and other streams' homes. */
static struct vulkan_queue *candidate(const struct vulkan_stream *stream, uint32_t rank)
{
    struct vulkan_device *device = stream->device;
    uint32_t spares = device->stream_queue_count - device->home_count;
    if (rank && rank <= spares)
        return stream_queue(device, device->home_count + (stream->home + rank) % spares);
    return stream_queue(device, (stream->home + (rank ? rank - spares : 0)) % device->home_count);
}

/* Guests must not use up the last clear queue, since the signal that they wait for may need it. So
 * a blocking submission takes that one only as its home, and only while no guest blocks another. */
static struct vulkan_queue *choose(const struct vulkan_stream *stream, bool is_blocking)
{
    struct vulkan_device *device = stream->device;
    if (stream->is_transfer) {
        is_clear(device, stream->queue); /* which forgets a blocker that has completed */
        return stream->queue;
    }
    /* A stream that is held up already would gain nothing elsewhere, and block a second queue. */
    if (is_held_up(device, (struct vulkan_wait){stream->semaphore, stream->submitted}))
        return stream->queue;
    struct vulkan_queue *home = stream_queue(device, stream->home);
    struct vulkan_queue *first_clear = NULL;
    struct vulkan_queue *with_guest = NULL;
    for (uint32_t i = 0; i < device->stream_queue_count; i++) {
        struct vulkan_queue *queue = candidate(stream, i);
        if (!is_clear(device, queue))
            with_guest = queue->has_guest ? queue : with_guest;
        else if (first_clear || !is_blocking)
            return first_clear ? first_clear : queue;
        else
            first_clear = queue;
    }
    return first_clear == home && with_guest ? with_guest : home;
}

/* Another thread may block the chosen queue before it is locked, so the choice is made again. */
struct vulkan_queue *vulkan_placement_lock(const struct vulkan_stream *stream,
                                           const struct vulkan_submits *submits, uint32_t detour)
{
    struct vulkan_device *device = stream->device;
    for (struct vulkan_queue *locked = NULL;;) {
        pthread_mutex_lock(&device->placement_lock);
        /* On a detour the stream may have to wait for its own work on a blocked queue. */
        bool is_blocking = detour || will_block(stream, submits);
        struct vulkan_queue *chosen =
            detour ? candidate(stream, detour - 1) : choose(stream, is_blocking);
        bool is_settled = locked && chosen == locked;
        if (is_settled && is_blocking) {
            chosen->is_being_blocked = true;
            chosen->has_guest = chosen->has_guest || chosen != stream_queue(device, stream->home);
        }
        pthread_mutex_unlock(&device->placement_lock);
        if (is_settled)
            return chosen;
        if (locked)
            vulkan_queue_unlock(device, locked);
        locked = chosen;
        vulkan_queue_lock(device, locked);
    }
}

/* A submission that merely had to go behind a blocker does not take its place. Otherwise two busy
 * streams on one queue would keep it blocked for good. */
static void note_submission(struct vulkan_stream *stream, struct vulkan_queue *queue)
{
    if (queue->is_being_blocked)
        queue->blocker = (struct vulkan_wait){stream->semaphore, stream->held->ticket};
    set_held_by(stream, queue->blocker);
    stream->queue = queue;
}

void vulkan_placement_unlock(struct vulkan_stream *stream, struct vulkan_queue *queue,
                             bool was_submitted)
{
    pthread_mutex_lock(&stream->device->placement_lock);
    if (was_submitted)
        note_submission(stream, queue);
    queue->is_being_blocked = false;
    pthread_mutex_unlock(&stream->device->placement_lock);
    vulkan_queue_unlock(stream->device, queue);
}
