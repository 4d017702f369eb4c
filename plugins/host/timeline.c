/* A rising value that threads wait for. */
#include "timeline.h"

#include <gpumem/types.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#define NS_PER_SECOND UINT64_C(1000000000)

struct host_timeline {
    _Atomic uint64_t reached; /* written under the lock */
    atomic_size_t references;
    pthread_mutex_t lock;
    pthread_cond_t advanced;
};

struct host_timeline *host_timeline_create(void)
{
    struct host_timeline *timeline = calloc(1, sizeof *timeline);
    if (!timeline)
        return NULL;
    atomic_init(&timeline->references, 1);
    pthread_mutex_init(&timeline->lock, NULL);

    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&timeline->advanced, &attributes);
    pthread_condattr_destroy(&attributes);
    return timeline;
}

void host_timeline_retain(struct host_timeline *timeline)
{
    atomic_fetch_add(&timeline->references, 1);
}

void host_timeline_release(struct host_timeline *timeline)
{
    if (!timeline || atomic_fetch_sub(&timeline->references, 1) > 1)
        return;
    pthread_cond_destroy(&timeline->advanced);
    pthread_mutex_destroy(&timeline->lock);
    free(timeline);
}

uint64_t host_timeline_reached(const struct host_timeline *timeline)
{
    return atomic_load_explicit(&timeline->reached, memory_order_acquire);
}

void host_timeline_advance(struct host_timeline *timeline, uint64_t value)
{
    pthread_mutex_lock(&timeline->lock);
    atomic_store_explicit(&timeline->reached, value, memory_order_release);
    pthread_cond_broadcast(&timeline->advanced);
    pthread_mutex_unlock(&timeline->lock);
}

static struct timespec deadline_after(uint64_t timeout_ns)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t nanoseconds = (uint64_t)time.tv_nsec + timeout_ns % NS_PER_SECOND;
    time.tv_sec += (time_t)(timeout_ns / NS_PER_SECOND + nanoseconds / NS_PER_SECOND);
    time.tv_nsec = (long)(nanoseconds % NS_PER_SECOND);
    return time;
}

bool host_timeline_wait(struct host_timeline *timeline, uint64_t value, uint64_t timeout_ns)
{
    if (host_timeline_reached(timeline) >= value)
        return true;
    if (timeout_ns == 0)
        return false;

    struct timespec deadline = deadline_after(timeout_ns);
    int error = 0;
    pthread_mutex_lock(&timeline->lock);
    while (host_timeline_reached(timeline) < value && error == 0) {
        if (timeout_ns == GPUMEM_FOREVER)
            pthread_cond_wait(&timeline->advanced, &timeline->lock);
        else
            error = pthread_cond_timedwait(&timeline->advanced, &timeline->lock, &deadline);
    }
    pthread_mutex_unlock(&timeline->lock);
    return host_timeline_reached(timeline) >= value;
}
