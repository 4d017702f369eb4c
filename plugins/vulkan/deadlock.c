/* Keeps a submission from the driver if one of its signals could never run.
 *
 * Each queue has a list of the waits and signals that are pending on it, called *steps*. A step
 * *needs* those before it on its queue. A wait also needs every signal of its semaphore up to its
 * value, since a timeline only rises. A wait is *open* if its signal may be yet to come, and only
 * an open wait needs signals that are submitted after it. So only a signal that an open wait needs
 * can close a cycle, and while no wait is open no list has to be kept.
 *
 * A binary semaphore's wait that binary.c does not recognise looks open, but ends by itself. So the
 * caller tries again for a while before it gives up. That cannot settle a wait and a signal of one
 * submission, since neither has reached the driver, and so those never count as a cycle. */
#include "points.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#define NS_PER_SECOND UINT64_C(1000000000)
#define PATIENCE_SECONDS 5
/* A pause is this share of the time waited so far, which bounds both the delay and the tries. */
#define PAUSE_DIVISOR 16
#define SHORTEST_PAUSE_NS 50000
/* A search looks at about this many steps, and then lets the submission through. */
#define MOST_VISITS 100000

enum step_kind {
    SIGNAL,
    WAIT,
    OPEN_WAIT
};

struct vulkan_step {
    struct vulkan_step *next;
    struct vulkan_record *record;
    enum step_kind kind;
    struct vulkan_point point;
    uint64_t horizon; /* a wait that is not open needs no record of this order or a later one */
};

/* One submission: the held batch's waits, the application's steps, and the signal of the ticket. */
struct vulkan_record {
    struct vulkan_queue *queue;
    struct vulkan_wait ticket; /* with a reference */
    uint64_t order;            /* among the device's records */
    bool is_sent;              /* until then only the submitting thread may free it */
    size_t step_count;
    struct vulkan_step steps[];
};

static void add_step(struct vulkan_record *record, enum step_kind kind, struct vulkan_point point)
{
    struct vulkan_step *step = &record->steps[record->step_count];
    *step = (struct vulkan_step){.record = record, .kind = kind, .point = point};
    if (record->step_count++)
        step[-1].next = step;
}

static struct vulkan_point point_of(struct vulkan_wait wait)
{
    return (struct vulkan_point){wait.semaphore->handle, wait.ticket};
}

/* The application's waits start as open, since binary.c may hear only of what the driver took. */
static struct vulkan_record *make_record(const struct vulkan_stream *stream,
                                         struct vulkan_queue *queue,
                                         const struct vulkan_submits *submits, size_t point_count)
{
    const struct vulkan_batch *held = stream->held;
    struct vulkan_record *record =
        malloc(sizeof *record + (held->wait_count + point_count + 2) * sizeof *record->steps);
    if (!record)
        return NULL;
    atomic_fetch_add(&stream->semaphore->references, 1);
    *record = (struct vulkan_record){.queue = queue,
                                     .ticket = {stream->semaphore, stream->submitted + 1}};
    if (queue != stream->queue)
        add_step(record, WAIT, (struct vulkan_point){stream->semaphore->handle, stream->submitted});
    for (uint32_t i = 0; i < held->wait_count; i++)
        add_step(record, WAIT, point_of(held->waits[i]));
    for (struct vulkan_cursor cursor = {.submits = submits}; vulkan_cursor_next(&cursor);)
        add_step(record, cursor.is_signal ? SIGNAL : OPEN_WAIT, cursor.point);
    add_step(record, SIGNAL, point_of(record->ticket));
    return record;
}

/* The static functions from here on hold the device's deadlock.lock. */

static void append(struct vulkan_device *device, struct vulkan_record *record)
{
    struct vulkan_queue *queue = record->queue;
    record->order = device->deadlock.records_made++;
    *(queue->oldest_step ? &queue->newest_step->next : &queue->oldest_step) = record->steps;
    queue->newest_step = &record->steps[record->step_count - 1];
    for (size_t i = 0; i < record->step_count; i++) {
        record->steps[i].horizon = record->order;
        if (record->steps[i].kind == OPEN_WAIT)
            device->deadlock.open_waits++;
    }
}

/* Removes the record whose first step `link` points to. */
static void forget(struct vulkan_device *device, struct vulkan_step **link)
{
    struct vulkan_record *record = (*link)->record;
    *link = record->steps[record->step_count - 1].next;
    for (size_t i = 0; i < record->step_count; i++)
        if (record->steps[i].kind == OPEN_WAIT)
            device->deadlock.open_waits--;
    vulkan_semaphore_release(device, record->ticket.semaphore);
    free(record);
}

/* The record is its queue's newest, since the queue's lock has been held since it was appended. */
static void withdraw(struct vulkan_device *device, const struct vulkan_record *record)
{
    struct vulkan_queue *queue = record->queue;
    struct vulkan_step **link = &queue->oldest_step;
    for (; *link != record->steps; link = &(*link)->next)
        queue->newest_step = *link;
    forget(device, link);
}

/* With no open wait left, all that was submitted will complete, so the driver is not asked. */
static void forget_completed(struct vulkan_device *device)
{
    for (uint32_t i = 0; i <= device->native.queue_count; i++) {
        for (struct vulkan_step *step; (step = device->queues[i].oldest_step);) {
            struct vulkan_record *record = step->record;
            if (!record->is_sent ||
                (device->deadlock.open_waits && vulkan_is_pending(device, record->ticket)))
                break;
            forget(device, &device->queues[i].oldest_step);
        }
    }
}

static bool is_up_to(struct vulkan_point signal, struct vulkan_point wait)
{
    return signal.handle == wait.handle && signal.value <= wait.value;
}

/* Whether an open wait, of another record than `own`, needs the signal. */
static bool is_awaited(const struct vulkan_device *device, struct vulkan_point signal,
                       const struct vulkan_record *own)
{
    for (uint32_t i = 0; i <= device->native.queue_count; i++)
        for (const struct vulkan_step *step = device->queues[i].oldest_step; step;
             step = step->next)
            if (step->kind == OPEN_WAIT && step->record != own && is_up_to(signal, step->point))
                return true;
    return false;
}

/* The last step signals a new ticket, which nothing can be waiting for yet. */
static bool has_awaited_signal(const struct vulkan_device *device,
                               const struct vulkan_record *record)
{
    for (size_t i = 0; i + 1 < record->step_count; i++)
        if (record->steps[i].kind == SIGNAL && is_awaited(device, record->steps[i].point, record))
            return true;
    return false;
}

/* A signal that the step needs and the search has not passed, or NULL. */
static const struct vulkan_step *find_needed(const struct vulkan_device *device,
                                             const struct vulkan_step *wait, size_t *visits)
{
    for (uint32_t i = 0; wait->kind != SIGNAL && i <= device->native.queue_count; i++)
        for (const struct vulkan_step *step = device->queues[i].next_step; step;
             step = step->next, ++*visits)
            if (step->kind == SIGNAL && is_up_to(step->point, wait->point) &&
                step->record != wait->record &&
                (wait->kind == OPEN_WAIT || step->record->order < wait->horizon))
                return step;
    return NULL;
}

/* Plays the queues through as far as the record needs, and gives a signal of it that cannot be
 * reached, or NULL. The effort is bounded, since it grows as the square of the backlog. Besides,
 * older records may seem to form a cycle, which is no fault of this one: an earlier search gave up,
 * or a new stream's semaphore has the handle of one that an open wait names. */
static const struct vulkan_step *find_cycle(struct vulkan_device *device,
                                            const struct vulkan_record *record)
{
    for (uint32_t i = 0; i <= device->native.queue_count; i++)
        device->queues[i].next_step = device->queues[i].oldest_step;
    struct vulkan_queue *queue = record->queue;
    for (size_t visits = 0; record->queue->next_step && visits < MOST_VISITS; visits++) {
        const struct vulkan_step *needed = find_needed(device, queue->next_step, &visits);
        if (needed && needed->record->queue == record->queue)
            return needed->record == record ? needed : NULL;
        if (!needed)
            queue->next_step = queue->next_step->next;
        queue = needed ? needed->record->queue : record->queue;
    }
    return NULL;
}

static void settle(struct vulkan_device *device, struct vulkan_record *record)
{
    record->is_sent = true;
    for (struct vulkan_step *step = record->steps; step->next; step = step->next) {
        if (step->kind == SIGNAL) {
            vulkan_binary_note_signal(&device->deadlock.signals, step->point);
        } else if (step->kind == OPEN_WAIT &&
                   vulkan_binary_take_signal(&device->deadlock.signals, step->point)) {
            /* Another thread may have listed that signal after this record. */
            step->horizon = device->deadlock.records_made;
            step->kind = WAIT;
            device->deadlock.open_waits--;
        }
    }
}

/* The record is listed before the driver has it, so that a thread which submits the other half of a
 * cycle to another queue at the same moment finds it. */
gpumem_status vulkan_deadlock_admit(const struct vulkan_stream *stream, struct vulkan_queue *queue,
                                    const struct vulkan_submits *submits,
                                    struct vulkan_delay *delay, struct vulkan_record **out)
{
    struct vulkan_device *device = stream->device;
    size_t point_count = 0;
    for (struct vulkan_cursor cursor = {.submits = submits}; vulkan_cursor_next(&cursor);)
        point_count++;
    *out = NULL;
    if (!point_count && !device->deadlock.open_waits)
        return GPUMEM_OK;
    struct vulkan_record *record = make_record(stream, queue, submits, point_count);
    if (!record)
        return VULKAN_NO_HOST_MEMORY(device->services, "the record of a submission");
    pthread_mutex_lock(&device->deadlock.lock);
    forget_completed(device);
    /* A timeline's wait could not have ended without the signal that was kept back. */
    if (delay->signal.handle && !is_awaited(device, delay->signal, NULL))
        vulkan_binary_note_proof(&device->deadlock.signals, delay->signal.handle);
    append(device, record);
    const struct vulkan_step *stuck =
        has_awaited_signal(device, record) ? find_cycle(device, record) : NULL;
    if (stuck) {
        delay->signal = stuck->point;
        withdraw(device, record);
    } else {
        *out = record;
    }
    pthread_mutex_unlock(&device->deadlock.lock);
    return *out ? GPUMEM_OK : VULKAN_WOULD_DEADLOCK;
}

void vulkan_deadlock_settle(struct vulkan_device *device, struct vulkan_record *record,
                            bool was_submitted)
{
    if (!record)
        return;
    pthread_mutex_lock(&device->deadlock.lock);
    if (was_submitted)
        settle(device, record);
    else
        withdraw(device, record);
    pthread_mutex_unlock(&device->deadlock.lock);
}

gpumem_status vulkan_deadlock_pause(const struct vulkan_stream *stream, struct vulkan_delay *delay)
{
    const struct vulkan_device *device = stream->device;
    /* On a lost device every record looks pending, and the loss is the error to report. */
    gpumem_status status = VULKAN_CALL(device, vkGetSemaphoreCounterValue, device->handle,
                                       stream->semaphore->handle, &(uint64_t){0});
    if (status)
        return status;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t now_ns = (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
    if (!delay->since_ns)
        delay->since_ns = now_ns;
    uint64_t waited_ns = now_ns - delay->since_ns;
    uint64_t patience_ns = PATIENCE_SECONDS * NS_PER_SECOND;
    if (waited_ns >= patience_ns)
        return VULKAN_FAIL(
            device->services, GPUMEM_ERROR_BAD_STATE,
            "nothing was submitted, since the signal of the value %" PRIu64
            " on the semaphore 0x%" PRIx64 " would deadlock: on every VkQueue that the stream can "
            "use, it would run after an earlier wait for it, still pending after %d seconds. "
            "Signal from the host, or submit signals before their waits. If the semaphore is "
            "binary, give it the value 0",
            delay->signal.value, (uint64_t)delay->signal.handle, PATIENCE_SECONDS);
    uint64_t pause_ns =
        vulkan_least(waited_ns / PAUSE_DIVISOR + SHORTEST_PAUSE_NS, patience_ns - waited_ns);
    nanosleep(&(struct timespec){.tv_nsec = (long)pause_ns}, NULL);
    return GPUMEM_OK;
}

void vulkan_deadlock_forget_all(struct vulkan_device *device, struct vulkan_queue *queue)
{
    while (queue->oldest_step)
        forget(device, &queue->oldest_step);
}
