/* The table of backends, and what the tests do in the same way on each. */
#include "api/backend_entry.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Each is NAME_backend, from a backend_*.c. One that configure left out is NULL. */
#define BACKENDS(ENTRY)                                                                            \
    ENTRY(host)                                                                                    \
    ENTRY(strict)                                                                                  \
    ENTRY(cuda)                                                                                    \
    ENTRY(hip)                                                                                     \
    ENTRY(vulkan)

#define DECLARE(name) extern const backend name##_backend __attribute__((weak));
#define ADDRESS(name) &name##_backend,

BACKENDS(DECLARE)
static const backend *const backends[] = {BACKENDS(ADDRESS)};

enum {
    CLOSING_POLLS = 10000
};

const struct fake_control *fake;
static const backend *chosen;

void backend_need(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "the test backend needs: %s\n", what);
    abort();
}

void *backend_symbol(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    backend_need(symbol, name);
    return symbol;
}

void backend_prepare(void)
{
    const char *name = secure_getenv("GPUMEM_TEST_BACKEND");
    const char *real = secure_getenv("GPUMEM_TEST_GPU");
    for (size_t i = 0; i < sizeof backends / sizeof(backend *); i++)
        if (backends[i] && strcmp(backends[i]->name, name && *name ? name : "host") == 0)
            chosen = backends[i];
    backend_need(chosen, "a GPUMEM_TEST_BACKEND that " __FILE__ " knows");
    if (chosen->prepare)
        chosen->prepare(real && strcmp(real, "1") == 0);
}

const char *backend_name(void)
{
    return chosen->name;
}

const char *backend_settings(void)
{
    return chosen->settings;
}

bool backend_needs_staging(void)
{
    return chosen->needs_staging;
}

bool backend_prefers_pitched(void)
{
    return chosen->prefers_pitched;
}

bool backend_has_paging(void)
{
    return !chosen->lacks_paging || !chosen->lacks_paging();
}

unsigned backend_queue_count(void)
{
    return chosen->queue_count ? chosen->queue_count() : UINT_MAX;
}

bool backend_wraps_device(void)
{
    return chosen->device;
}

gpumem_status backend_open_device(gpumem_runtime *runtime, gpumem_device **out)
{
    return chosen->device ? gpumem_device_wrap(runtime, chosen->name, chosen->device(), out)
                          : gpumem_device_open(runtime, chosen->name, out);
}

void backend_finish(void)
{
    if (chosen->finish)
        chosen->finish();
}

/* A device that had work left closes on a thread of its own. */
const char *backend_complaint(void)
{
    for (int device = 0, polls = 0; fake && device < FAKE_DEVICE_COUNT;) {
        struct fake_usage usage = fake->usage(device);
        if (fake->violations())
            return fake->first_violation();
        if (memcmp(&usage, &(struct fake_usage){0}, sizeof usage) == 0)
            device++;
        else if (++polls == CLOSING_POLLS)
            return "the driver still holds memory, streams, events or contexts";
        else
            usleep(1000);
    }
    return chosen->complaint ? chosen->complaint() : NULL;
}

struct gate {
    void *held;
    struct timespec deadline;
    sem_t wanted;
    pthread_t keeper;
    bool expired;
};

static void *keep_gate(void *argument)
{
    gate *gate = argument;
    while (!gate->expired && sem_timedwait(&gate->wanted, &gate->deadline) != 0)
        gate->expired = errno == ETIMEDOUT;
    chosen->let_go(gate->held);
    return NULL;
}

gate *gate_close(gpumem_stream *stream, unsigned patience_ms)
{
    gate *gate = calloc(1, sizeof *gate);
    NEED(gate && sem_init(&gate->wanted, 0, 0) == 0);
    gate->held = chosen->hold(stream);
    NEED(gate->held);
    clock_gettime(CLOCK_REALTIME, &gate->deadline);
    long long nanoseconds = gate->deadline.tv_nsec + patience_ms * 1000000LL;
    gate->deadline.tv_sec += nanoseconds / 1000000000;
    gate->deadline.tv_nsec = nanoseconds % 1000000000;
    NEED(pthread_create(&gate->keeper, NULL, keep_gate, gate) == 0);
    return gate;
}

bool gate_open(gate *gate)
{
    sem_post(&gate->wanted);
    pthread_join(gate->keeper, NULL);
    bool in_time = !gate->expired;
    sem_destroy(&gate->wanted);
    free(gate);
    return in_time;
}

void *native_stream_create(void)
{
    return chosen->stream_create ? chosen->stream_create() : NULL;
}

void native_stream_destroy(void *stream)
{
    if (stream)
        chosen->stream_destroy(stream);
}

uint64_t native_memory_create(uint64_t size)
{
    uint64_t handle = chosen->memory_create(size);
    NEED(handle);
    return handle;
}

void native_memory_destroy(uint64_t handle)
{
    chosen->memory_destroy(handle);
}

void *native_context(void)
{
    return chosen->context ? chosen->context() : NULL;
}

void native_context_enter(int device)
{
    if (chosen->enter)
        chosen->enter(device);
}

void native_context_leave(int device)
{
    if (chosen->leave)
        chosen->leave(device);
}
