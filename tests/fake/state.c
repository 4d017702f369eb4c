/* What surrounds every call: the lock, counting, injected failures and violations. */
#include "capture.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_CAPACITY (UINT64_C(80) << 30)
#define MAX_FUNCTIONS 128

struct fake_state fake = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .changed = PTHREAD_COND_INITIALIZER,
    .virtual_memory = true,
    .reservation_limit = UINT64_C(1) << 46,
    .patience = 8,
    .offered_sharing = FAKE_EXPORTABLE | FAKE_RDMA_CAPABLE,
    .peers_linked = true,
    .devices = {{.capacity = DEFAULT_CAPACITY}, {.capacity = DEFAULT_CAPACITY}},
    .primary = {{.device = 0}, {.device = 1}},
};

static struct {
    const char *name;
    uint64_t count;
} counters[MAX_FUNCTIONS];

static struct {
    char name[64]; /* empty for any call */
    uint64_t countdown;
    enum fake_error error;
    bool lasting;
} injection;

static _Thread_local const char *call_name;
static _Thread_local unsigned call_needs;

static void before_fork(void)
{
    pthread_mutex_lock(&fake.lock);
}

static void after_fork_in_parent(void)
{
    pthread_mutex_unlock(&fake.lock);
}

static void after_fork_in_child(void)
{
    fake.forked = fake.initialized;
    pthread_mutex_unlock(&fake.lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void tear_down(void)
{
    pthread_mutex_lock(&fake.lock);
    fake.torn_down = true;
    pthread_mutex_unlock(&fake.lock);
}

void fake_initialize(void)
{
    if (!fake.initialized && atexit(tear_down) != 0)
        abort();
    fake.initialized = true;
}

void *fake_checked(void *allocation)
{
    if (!allocation) {
        perror("fake driver");
        abort();
    }
    return allocation;
}

static void count_call(const char *name)
{
    size_t i = 0;
    while (i < MAX_FUNCTIONS - 1 && counters[i].name && counters[i].name != name)
        i++;
    counters[i].name = name;
    counters[i].count++;
}

uint64_t fake_calls(const char *name)
{
    uint64_t count = 0;
    for (size_t i = 0; i < MAX_FUNCTIONS && counters[i].name; i++)
        if (!name || strcmp(counters[i].name, name) == 0)
            count += counters[i].count;
    return count;
}

void fake_fail(const char *name, uint64_t nth, enum fake_error error, bool lasting)
{
    (void)snprintf(injection.name, sizeof injection.name, "%s", name ? name : "");
    injection.countdown = nth;
    injection.error = error;
    injection.lasting = lasting;
}

static bool is_failed_on_purpose(const char *name, unsigned needs)
{
    if (injection.countdown == 0)
        return false;
    if (injection.name[0] ? strcmp(injection.name, name) != 0 : (needs & FAKE_RELIABLE) != 0)
        return false;
    if (--injection.countdown > 0)
        return false;
    injection.countdown = injection.lasting;
    fake.injected_failures++;
    return true;
}

static bool needs_context(void)
{
    return (call_needs & FAKE_NEEDS_CONTEXT) == FAKE_NEEDS_CONTEXT;
}

static bool is_on_lost_device(void)
{
    return needs_context() && fake_current() && fake.devices[fake_current()->device].lost;
}

enum fake_error fake_begin(const char *name, unsigned needs)
{
    pthread_mutex_lock(&fake.lock);
    call_name = name;
    call_needs = needs;
    count_call(name);
    if (fake.torn_down && fake.crashes_after_teardown) {
        fake_reject(FAKE_UNKNOWN, "called after the driver's teardown");
        abort();
    }
    if (fake.forked)
        return fake_reject(FAKE_NOT_INITIALIZED, "called in the child of a fork");
    if ((needs & FAKE_NEEDS_INIT) && !fake.initialized)
        return fake_reject(FAKE_NOT_INITIALIZED, "the driver was not initialized");
    if (needs_context() && (!fake_current() || fake_current()->references == 0))
        return fake_reject(FAKE_INVALID_CONTEXT, "no live context is current");
    if ((needs & FAKE_UNSAFE) && fake_capture_check_unsafe())
        return FAKE_CAPTURE_UNSUPPORTED;
    if (is_failed_on_purpose(name, needs))
        return injection.error;
    return is_on_lost_device() && !(needs & FAKE_RELIABLE) ? FAKE_LOST : FAKE_OK;
}

enum fake_error fake_end(enum fake_error error)
{
    if ((error == FAKE_OK || error == FAKE_NOT_READY) && is_on_lost_device())
        error = FAKE_LOST;
    call_name = NULL;
    pthread_mutex_unlock(&fake.lock);
    return error;
}

enum fake_error fake_reject(enum fake_error error, const char *format, ...)
{
    char message[sizeof fake.first_violation];
    size_t length = call_name ? (size_t)snprintf(message, sizeof message, "%s: ", call_name) : 0;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message + length, sizeof message - length, format, arguments);
    va_end(arguments);

    (void)fprintf(stderr, "fake driver: %s\n", message);
    if (fake.violations++ == 0)
        memcpy(fake.first_violation, message, strlen(message) + 1);
    return error;
}

enum fake_error fake_check_device(int device)
{
    if (device < 0 || device >= FAKE_DEVICE_COUNT)
        return fake_reject(FAKE_INVALID_DEVICE, "there is no device %d", device);
    return FAKE_OK;
}

void fake_lose_device(int device)
{
    fake.devices[device].lost = true;
    pthread_cond_broadcast(&fake.changed);
}
