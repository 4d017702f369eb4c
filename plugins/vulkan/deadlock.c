/* Warns of a signal that was queued behind another stream's wait for it.
 *
 * That happens only once placement.c has no clear queue left. A timeline's value only rises, so a
 * signal of no more than the awaited value would have to run before the wait can end.
 *
 * The submission cannot be refused. A binary semaphore that comes with a meaningless value looks
 * the same, and is right. */
#include "points.h"

#include <inttypes.h>
#include <stdlib.h>

/* A wait of the application's, until its submission is seen to have completed. */
struct vulkan_queued_wait {
    struct vulkan_queued_wait *next;
    struct vulkan_point point;
    struct vulkan_wait submission; /* with a reference */
};

static void forget_oldest(struct vulkan_device *device, struct vulkan_queue *queue)
{
    struct vulkan_queued_wait *oldest = queue->oldest_wait;
    queue->oldest_wait = oldest->next;
    vulkan_semaphore_release(device, oldest->submission.semaphore);
    free(oldest);
}

void vulkan_deadlock_forget_all(struct vulkan_device *device, struct vulkan_queue *queue)
{
    while (queue->oldest_wait)
        forget_oldest(device, queue);
}

static bool is_awaited(const struct vulkan_stream *stream, const struct vulkan_queue *queue,
                       struct vulkan_point signal)
{
    for (const struct vulkan_queued_wait *wait = queue->oldest_wait; wait; wait = wait->next)
        if (wait->point.handle == signal.handle && wait->point.value >= signal.value &&
            wait->submission.semaphore != stream->semaphore)
            return true;
    return false;
}

/* The batches are on their way, so a wait that finds no host memory goes unrecorded. */
static void record(const struct vulkan_stream *stream, struct vulkan_queue *queue,
                   struct vulkan_point point)
{
    struct vulkan_queued_wait *wait = malloc(sizeof *wait);
    if (!wait)
        return;
    atomic_fetch_add(&stream->semaphore->references, 1);
    *wait = (struct vulkan_queued_wait){.point = point,
                                        .submission = {stream->semaphore, stream->held->ticket}};
    *(queue->oldest_wait ? &queue->newest_wait->next : &queue->oldest_wait) = wait;
    queue->newest_wait = wait;
}

void vulkan_deadlock_watch(const struct vulkan_stream *stream, struct vulkan_queue *queue,
                           const struct vulkan_submits *submits)
{
    struct vulkan_device *device = stream->device;
    if (!submits->count)
        return;
    while (queue->oldest_wait && !vulkan_is_pending(device, queue->oldest_wait->submission))
        forget_oldest(device, queue);
    struct vulkan_cursor signals = {.submits = submits, .of_signals = true};
    while (vulkan_cursor_next(&signals))
        if (is_awaited(stream, queue, signals.point) &&
            !atomic_exchange(&device->has_warned_of_deadlock, true))
            device->services->log(
                device->services, GPUMEM_LOG_WARNING,
                "a stream's signal of the value %" PRIu64
                " is behind another stream's wait for it on one VkQueue. If the semaphore is a "
                "timeline, both streams now hang: submit signals before their waits, or signal "
                "from the host. If it is binary, all is well, and the value 0 avoids this message",
                signals.point.value);
    struct vulkan_cursor waits = {.submits = submits};
    while (vulkan_cursor_next(&waits))
        record(stream, queue, waits.point);
}
