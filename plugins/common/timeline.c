/* A queue's timeline, made of reusable driver events. */
#include "queue.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

/* A wait with a timeout polls. It spins for about the time that the shortest sleep takes, and then
 * sleeps for a share of the time so far, which bounds how late it is. */
#define SPIN_NS UINT64_C(100000)
#define LONGEST_SLEEP_NS UINT64_C(1000000)
#define SLEEP_SHARE 8

/* An event that stands for a value. It is outstanding, spare, or complete and still borrowed. */
struct gpu_mark {
    struct gpu_mark *next;
    void *event;
    uint64_t value;
    size_t borrowers; /* use the event outside the lock, so it must not be recorded again */
};

void gpu_timeline_init(struct gpu_timeline *timeline)
{
    pthread_mutex_init(&timeline->lock, NULL);
}

/* The lock is held. */
static void keep_spare(struct gpu_timeline *timeline, struct gpu_mark *mark)
{
    mark->next = timeline->spare;
    timeline->spare = mark;
}

/* The lock is held. */
static void advance(struct gpu_timeline *timeline, uint64_t value)
{
    while (timeline->oldest && timeline->oldest->value <= value) {
        struct gpu_mark *mark = timeline->oldest;
        timeline->oldest = mark->next;
        if (mark->borrowers == 0)
            keep_spare(timeline, mark);
    }
    if (value > atomic_load_explicit(&timeline->reached, memory_order_relaxed))
        atomic_store_explicit(&timeline->reached, value, memory_order_release);
}

/* The lock is held. */
static void catch_up(struct gpu_timeline *timeline, struct gpu_scope *scope)
{
    bool complete = true;
    while (gpu_ok(scope) && complete && timeline->oldest) {
        scope->result = scope->device->driver->query_event(timeline->oldest->event, &complete);
        if (complete)
            advance(timeline, timeline->oldest->value);
    }
}

void gpu_timeline_destroy(struct gpu_timeline *timeline, const struct gpu_device *device)
{
    advance(timeline, UINT64_MAX);
    if (timeline->spare) {
        struct gpu_scope scope = gpu_enter(device);
        while (timeline->spare) {
            struct gpu_mark *mark = timeline->spare;
            timeline->spare = mark->next;
            if (gpu_ok(&scope))
                gpu_warn(device, device->driver->destroy_event(mark->event));
            free(mark);
        }
        gpu_leave_with_warning(&scope);
    }
    pthread_mutex_destroy(&timeline->lock);
}

/* NULL if the scope failed or the host has no memory. */
static struct gpu_mark *take_mark(struct gpu_timeline *timeline, struct gpu_scope *scope)
{
    pthread_mutex_lock(&timeline->lock);
    /* Otherwise a queue that is signalled and never polled would gather events without end. */
    if (!timeline->spare)
        catch_up(timeline, scope);
    struct gpu_mark *mark = gpu_ok(scope) ? timeline->spare : NULL;
    if (mark)
        timeline->spare = mark->next;
    pthread_mutex_unlock(&timeline->lock);
    if (mark || !gpu_ok(scope))
        return mark;

    mark = calloc(1, sizeof *mark);
    if (mark)
        scope->result = scope->device->driver->create_event(&mark->event);
    if (gpu_ok(scope))
        return mark;
    free(mark);
    return NULL;
}

static void record_mark(struct gpu_queue *queue, struct gpu_mark *mark, uint64_t value,
                        struct gpu_scope *scope)
{
    struct gpu_timeline *timeline = &queue->timeline;
    scope->result = gpu_queue_record(queue, mark->event);

    pthread_mutex_lock(&timeline->lock);
    if (gpu_ok(scope)) {
        mark->value = value;
        mark->next = NULL;
        *(timeline->oldest ? &timeline->newest->next : &timeline->oldest) = mark;
        timeline->newest = mark;
        atomic_store_explicit(&timeline->signalled, value, memory_order_release);
    } else {
        keep_spare(timeline, mark);
    }
    pthread_mutex_unlock(&timeline->lock);
}

gpumem_status gpu_queue_signal(void *state, uint64_t value)
{
    struct gpu_queue *queue = state;
    struct gpu_timeline *timeline = &queue->timeline;
    struct gpu_mark *mark = NULL;
    bool idle = false;

    /* An event takes microseconds to complete even on an idle stream. */
    struct gpu_scope scope = gpu_enter(queue->device);
    if (gpu_ok(&scope))
        scope.result = gpu_queue_query(queue, &idle);
    if (idle) {
        pthread_mutex_lock(&timeline->lock);
        advance(timeline, value);
        pthread_mutex_unlock(&timeline->lock);
    } else if (gpu_ok(&scope)) {
        mark = take_mark(timeline, &scope);
        if (mark)
            record_mark(queue, mark, value, &scope);
    }
    gpumem_status status = gpu_leave_if_available(&scope);
    if (status == GPUMEM_OK && !idle && !mark)
        return queue->device->services->fail(GPUMEM_ERROR_OUT_OF_MEMORY,
                                             "no host memory to signal a queue");
    return status;
}

static uint64_t reached(const struct gpu_timeline *timeline)
{
    return atomic_load_explicit(&timeline->reached, memory_order_acquire);
}

gpumem_status gpu_queue_poll(void *state, uint64_t *out)
{
    struct gpu_queue *queue = state;
    struct gpu_timeline *timeline = &queue->timeline;
    *out = reached(timeline);
    if (*out >= atomic_load_explicit(&timeline->signalled, memory_order_acquire))
        return GPUMEM_OK;

    struct gpu_scope scope = gpu_enter(queue->device);
    pthread_mutex_lock(&timeline->lock);
    catch_up(timeline, &scope);
    pthread_mutex_unlock(&timeline->lock);
    *out = reached(timeline);
    return gpu_leave(&scope);
}

/* Borrows the first mark that covers `value`, or gives NULL if the value was reached. */
static gpumem_status borrow_mark(struct gpu_queue *queue, uint64_t value, struct gpu_mark **out)
{
    struct gpu_timeline *timeline = &queue->timeline;
    *out = NULL;
    if (reached(timeline) >= value)
        return GPUMEM_OK;

    pthread_mutex_lock(&timeline->lock);
    bool needed = reached(timeline) < value;
    struct gpu_mark *mark = needed ? timeline->oldest : NULL;
    if (mark && timeline->newest->value <= value)
        mark = timeline->newest;
    while (mark && mark->value < value)
        mark = mark->next;
    if (mark)
        mark->borrowers++;
    pthread_mutex_unlock(&timeline->lock);

    *out = mark;
    if (needed && !mark)
        return queue->device->services->fail(
            GPUMEM_ERROR_INVALID_ARGUMENT,
            "cannot wait for value %" PRIu64 " of a queue, which was never signalled", value);
    return GPUMEM_OK;
}

static void return_mark(struct gpu_timeline *timeline, struct gpu_mark *mark, bool complete)
{
    pthread_mutex_lock(&timeline->lock);
    if (complete)
        advance(timeline, mark->value);
    if (--mark->borrowers == 0 && mark->value <= reached(timeline))
        keep_spare(timeline, mark);
    pthread_mutex_unlock(&timeline->lock);
}

static uint64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * UINT64_C(1000000000) + (uint64_t)time.tv_nsec;
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static struct gpu_result await_event(const struct gpu_driver *driver, void *event,
                                     uint64_t timeout_ns, bool *complete)
{
    if (timeout_ns == GPUMEM_FOREVER) {
        struct gpu_result result = driver->synchronize_event(event);
        *complete = result.code == 0;
        return result;
    }
    for (uint64_t start = now_ns();;) {
        uint64_t elapsed = now_ns() - start;
        struct gpu_result result = driver->query_event(event, complete);
        if (result.code != 0 || *complete || elapsed >= timeout_ns)
            return result;
        if (elapsed > SPIN_NS) {
            uint64_t pause = least(elapsed / SLEEP_SHARE, timeout_ns - elapsed);
            nanosleep(&(struct timespec){.tv_nsec = (long)least(pause, LONGEST_SLEEP_NS)}, NULL);
        }
    }
}

gpumem_status gpu_queue_wait(void *state, uint64_t value, uint64_t timeout_ns)
{
    struct gpu_queue *queue = state;
    struct gpu_mark *mark = NULL;
    gpumem_status status = borrow_mark(queue, value, &mark);
    if (!mark)
        return status;

    bool complete = false;
    struct gpu_scope scope = gpu_enter(queue->device);
    if (gpu_ok(&scope))
        scope.result = await_event(queue->device->driver, mark->event, timeout_ns, &complete);
    return_mark(&queue->timeline, mark, complete);
    status = gpu_leave(&scope);
    return status == GPUMEM_OK && !complete ? GPUMEM_ERROR_TIMEOUT : status;
}

gpumem_status gpu_queue_wait_queue(void *state, void *other_state, uint64_t value)
{
    struct gpu_queue *queue = state;
    struct gpu_queue *other = other_state;
    struct gpu_mark *mark = NULL;
    gpumem_status status = borrow_mark(other, value, &mark);
    if (!mark)
        return status;

    /* The driver takes the event as it is now, so the mark is free to be used again. */
    struct gpu_scope scope = gpu_enter(queue->device);
    if (gpu_ok(&scope))
        scope.result = queue->device->driver->wait_event(gpu_queue_stream(queue), mark->event);
    return_mark(&other->timeline, mark, false);
    return gpu_leave(&scope);
}
