/* Events that any thread can use at any time, whatever has become of their stream.
 *
 * ROCm's own fall short of that in two ways.
 *
 * hipEventSynchronize keeps the event locked while it waits, so every other call on that event
 * waits too. An event here is therefore a pair: one to block on, and one for everything else.
 *
 * An event keeps a pointer to the stream of its last record, and queries and waits follow it. If
 * that stream has since begun a capture they fail, and may spoil the capture; if it was destroyed
 * they read freed memory. The pair is therefore recorded on a relay: a private stream that does
 * nothing but wait for the application's, never captures, and outlives its events. */
#include "events.h"

#include "library.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

/* ROCm spreads the streams of each priority over a few hardware queues, where a stream that waits
 * holds up the others. At the low priority, a relay is in the way of no ordinary stream. */
#define RELAY_PRIORITY 1

#define POLL_INTERVAL_NS 100000

/* Each stream has its own relay, so that its events do not wait for another stream's work. */
struct relay {
    struct relay *next;
    const void *key; /* from key_of */
    int ordinal;
    size_t users; /* events */
    hipStream_t stream;
};

struct event {
    hipEvent_t awaited; /* for hipEventSynchronize alone */
    hipEvent_t polled;
    struct relay *relay; /* NULL until it first needs one */
};

/* Guards the list and each `users`. It is never held across a call of the driver. */
static pthread_mutex_t relays_lock = PTHREAD_MUTEX_INITIALIZER;
static struct relay *relays;

static const struct gpu_result no_host_memory = {hipErrorOutOfMemory, "calloc"};

/* hipStreamPerThread names another stream on each thread. A key comes round again only after its
 * stream was destroyed, which on ROCm waits for the stream's work. */
static const void *key_of(hipStream_t stream)
{
    static _Thread_local char thread;
    return stream == hipStreamPerThread ? (const void *)&thread : stream;
}

static struct relay *share_relay(const void *key, int ordinal)
{
    pthread_mutex_lock(&relays_lock);
    struct relay *relay = relays;
    while (relay && (relay->key != key || relay->ordinal != ordinal))
        relay = relay->next;
    if (relay)
        relay->users++;
    pthread_mutex_unlock(&relays_lock);
    return relay;
}

/* Two threads may each make one for a stream, and either serves. */
static struct gpu_result take_relay(const void *key, struct relay **out)
{
    int ordinal = 0;
    struct gpu_result result = HIP_CALL(hipGetDevice, &ordinal);
    if (result.code != hipSuccess || (*out = share_relay(key, ordinal)))
        return result;

    struct relay *relay = calloc(1, sizeof *relay);
    if (!relay)
        return no_host_memory;
    *relay = (struct relay){.key = key, .ordinal = ordinal, .users = 1};
    result =
        HIP_CALL(hipStreamCreateWithPriority, &relay->stream, hipStreamNonBlocking, RELAY_PRIORITY);
    if (result.code != hipSuccess) {
        free(relay);
        return result;
    }
    pthread_mutex_lock(&relays_lock);
    relay->next = relays;
    relays = relay;
    pthread_mutex_unlock(&relays_lock);
    *out = relay;
    return result;
}

static struct gpu_result drop_relay(struct event *event)
{
    struct relay *relay = event->relay;
    struct gpu_result result = {0};
    if (!relay)
        return result;
    event->relay = NULL;

    pthread_mutex_lock(&relays_lock);
    bool last = --relay->users == 0;
    if (last) {
        struct relay **link = &relays;
        while (*link != relay)
            link = &(*link)->next;
        *link = relay->next;
    }
    pthread_mutex_unlock(&relays_lock);
    if (last) {
        result = HIP_CALL(hipStreamDestroy, relay->stream);
        free(relay);
    }
    return result;
}

static struct gpu_result first_failure(struct gpu_result earlier, struct gpu_result later)
{
    return earlier.code != hipSuccess ? earlier : later;
}

struct gpu_result hip_event_create(void **out)
{
    struct event *event = calloc(1, sizeof *event);
    if (!event)
        return no_host_memory;
    struct gpu_result result =
        HIP_CALL(hipEventCreateWithFlags, &event->awaited, hipEventDisableTiming);
    if (result.code == hipSuccess) {
        result = HIP_CALL(hipEventCreateWithFlags, &event->polled, hipEventDisableTiming);
        if (result.code != hipSuccess)
            hip_library.hipEventDestroy(event->awaited);
    }
    if (result.code == hipSuccess)
        *out = event;
    else
        free(event);
    return result;
}

struct gpu_result hip_event_destroy(void *state)
{
    struct event *event = state;
    struct gpu_result result = HIP_CALL(hipEventDestroy, event->awaited);
    result = first_failure(result, HIP_CALL(hipEventDestroy, event->polled));
    result = first_failure(result, drop_relay(event));
    free(event);
    return result;
}

/* Has the event's relay wait for all that `stream` has queued. A wait takes the event as it is at
 * the time, so the event is then free to be recorded again. */
static struct gpu_result follow(struct event *event, hipStream_t stream)
{
    struct gpu_result result = {0};
    if (event->relay && event->relay->key != key_of(stream))
        result = drop_relay(event);
    if (result.code == hipSuccess && !event->relay)
        result = take_relay(key_of(stream), &event->relay);
    if (result.code == hipSuccess)
        result = HIP_CALL(hipEventRecord, event->awaited, stream);
    if (result.code == hipSuccess)
        result = HIP_CALL(hipStreamWaitEvent, event->relay->stream, event->awaited, 0);
    return result;
}

/* The null stream needs no relay, since it cannot capture or be destroyed. A stream that is
 * capturing must have none, since the relay would join the capture. */
struct gpu_result hip_event_record(void *state, void *stream)
{
    struct event *event = state;
    hipStreamCaptureStatus capturing = 0;
    struct gpu_result result = {0};
    if (stream)
        result = HIP_CALL(hipStreamIsCapturing, stream, &capturing);
    if (result.code == hipSuccess && stream && !capturing) {
        result = follow(event, stream);
        if (result.code == hipSuccess)
            stream = event->relay->stream;
    }
    if (result.code == hipSuccess)
        result = HIP_CALL(hipEventRecord, event->awaited, stream);
    if (result.code == hipSuccess)
        result = HIP_CALL(hipEventRecord, event->polled, stream);
    return result;
}

struct gpu_result hip_event_query(void *state, bool *complete)
{
    const struct event *event = state;
    return gpu_readiness(HIP_CALL(hipEventQuery, event->polled), complete);
}

struct gpu_result hip_event_synchronize(void *state)
{
    const struct event *event = state;
    struct gpu_result result = HIP_CALL(hipEventSynchronize, event->awaited);
    if (!hip_is_refused_for_any_capture(result))
        return result;
    for (bool complete = false;;) {
        result = hip_event_query(state, &complete);
        if (result.code != hipSuccess || complete)
            return result;
        nanosleep(&(struct timespec){.tv_nsec = POLL_INTERVAL_NS}, NULL);
    }
}

struct gpu_result hip_event_wait(void *stream, void *state)
{
    const struct event *event = state;
    return HIP_CALL(hipStreamWaitEvent, stream, event->polled, 0);
}
