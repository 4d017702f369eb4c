/* A device: a plugin's open device under a pool manager. */
#include "objects/device.h"

#include "base/error.h"
#include "base/sized.h"
#include "checking/census.h"
#include "objects/bare_streams.h"
#include "objects/counted.h"
#include "objects/graphs.h"
#include "objects/lifecycle.h"
#include "objects/process.h"
#include "objects/runtime.h"
#include "recording/recorder.h"

#include <stdlib.h>
#include <string.h>

static uint32_t derived_capabilities(const driver *driver)
{
    uint32_t capabilities = 0;
    if (driver->paging.reserve && driver->properties[GPUMEM_KIND_STORAGE].page_unit)
        capabilities |= GPUMEM_DEVICE_PAGING;
    if (driver->controllers[GPUMEM_KIND_STORAGE].import)
        capabilities |= GPUMEM_DEVICE_IMPORT;
    if (driver->queues.wrap)
        capabilities |= GPUMEM_DEVICE_WRAP_STREAMS;
    return capabilities;
}

gpumem_status device_create(gpumem_runtime *runtime, const driver *opened, gpumem_device **out)
{
    gpumem_device *device = aligned_alloc(_Alignof(gpumem_device), sizeof *device);
    if (!device)
        return FAIL_NO_HOST_MEMORY("a device");
    memset(device, 0, sizeof *device);
    device->driver = *opened;
    device->settings = &runtime->config.values.devices;
    gpumem_status status = manager_init(&device->manager, &device->driver, device->settings);
    if (status || (status = checker_create(device)) ||
        (status = recorder_attach(device, runtime->config.values.record))) {
        checker_destroy(device);
        free(device);
        return status;
    }
    const pool *storage = &device->manager.pools[GPUMEM_KIND_STORAGE];
    gpumem_device_info *info = &device->driver.info;
    info->capabilities |= derived_capabilities(opened);
    info->alignment = storage->alignment;
    info->max_allocation = storage->largest_allocation;
    atomic_init(&device->references, 1);
    atomic_init(&device->handles, 1);
    atomic_init(&device->users, 1);
    device->runtime = gpumem_runtime_retain(runtime);
    device->log = &runtime->log;
    device->crew = &runtime->crew;
    device->pipelines_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    device->mapping_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    device->failures_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    *out = device;
    return GPUMEM_OK;
}

bool device_try_retain(gpumem_device *device)
{
    if (!count_up_unless_zero(&device->references))
        return false;
    atomic_fetch_add(&device->handles, 1);
    atomic_fetch_add(&device->users, 1);
    return true;
}

gpumem_device *device_hold(gpumem_device *device)
{
    atomic_fetch_add(&device->references, 1);
    return device;
}

gpumem_device *gpumem_device_retain(gpumem_device *device)
{
    if (device) {
        atomic_fetch_add(&device_hold(device)->handles, 1);
        atomic_fetch_add(&device->users, 1);
    }
    return device;
}

static void close_device(gpumem_device *device)
{
    gpumem_runtime *runtime = device->runtime;
    runtime_forget_device(runtime, device);
    recorder_detach(device);
    if (device->checker)
        inspector_stop(&device->checker->inspector);
    manager_destroy(&device->manager);
    checker_destroy(device);
    device->driver.close(device->driver.device);
    free(device);
    gpumem_runtime_release(runtime);
}

static bool work_is_over(gpumem_device *device, bool wait)
{
    bool inspected = !device->checker || inspector_catch_up(&device->checker->inspector);
    return (wait ? manager_finish(&device->manager) : manager_is_idle(&device->manager)) &&
           inspected;
}

/* Looking never shows the end of work on a timeline that cannot be signalled. */
static bool close_if_idle(void *argument)
{
    gpumem_device *device = argument;
    timeline *everything = atomic_load(&device->manager.device_timeline);
    bool idle = work_is_over(device, everything && atomic_load(&everything->cannot_signal));
    if (idle)
        close_device(device);
    return idle;
}

/* Whether that was the last. Buffers of bare streams hold the device only from the moment when
 * nothing else does, and the lock keeps it open while they are looked for. */
static bool drop_reference(gpumem_device *device)
{
    for (size_t seen = atomic_load(&device->references); seen > 1;)
        if (atomic_compare_exchange_weak(&device->references, &seen, seen - 1))
            return false;
    pthread_mutex_lock(&device->manager.lock);
    /* The first look keeps the count above 0, where an opener would miss the device. The second is
     * for an opener that came, allocated and went in between. */
    if (atomic_load(&device->references) == 1)
        bare_streams_hold_device(device);
    bool last = atomic_fetch_sub(&device->references, 1) == 1 && !bare_streams_hold_device(device);
    pthread_mutex_unlock(&device->manager.lock);
    return last;
}

static void release(gpumem_device *device, bool may_wait)
{
    DELAY_EXIT(device);
    if (!device || health_is_cut_off(&device->manager.health) || !drop_reference(device))
        return;
    saved_error saved;
    error_save(&saved);
    bool idle = work_is_over(device, may_wait || device->driver.wrapped);
    /* The application may destroy a wrapped device next, so there is no later time for that. */
    if (idle || device->driver.wrapped) {
        close_device(device);
    } else if (!process_repeat_in_background(close_if_idle, device)) {
        (void)work_is_over(device, true);
        close_device(device);
    }
    error_restore(&saved);
}

void gpumem_device_release(gpumem_device *device)
{
    if (device && atomic_fetch_sub(&device->handles, 1) == 1 && device->checker &&
        !health_is_cut_off(&device->manager.health))
        census_list(device, GPUMEM_LOG_WARNING, "when its last handle was released");
    if (device)
        device_drop_user(device);
    release(device, true);
}

void device_drop_user(gpumem_device *device)
{
    if (atomic_fetch_sub(&device->users, 1) == 1 && !health_is_cut_off(&device->manager.health))
        graphs_outlive_users(device);
}

void device_release_without_waiting(gpumem_device *device)
{
    release(device, false);
}

gpumem_status device_check(gpumem_device *device, const char *caller)
{
    if (!device)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "%s: device is NULL", caller);
    return health_check_process(&device->manager.health);
}

gpumem_status device_pool(gpumem_device *device, gpumem_kind kind, const char *caller, pool **out)
{
    gpumem_status status = device_check(device, caller);
    if (status)
        return status;
    if ((unsigned)kind >= KIND_COUNT)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "%s: %d is not a gpumem_kind", caller,
                    (int)kind);
    *out = &device->manager.pools[kind];
    return GPUMEM_OK;
}

gpumem_status gpumem_device_get_info(gpumem_device *device, gpumem_device_info *out)
{
    if (!device || !out)
        return FAIL_NULL(device ? "out" : "device");
    const driver *driver = &device->driver;
    health *health = &device->manager.health;
    gpumem_device_info info = driver->info;
    gpumem_status status = health_check(health);
    if (!status && driver->free_memory)
        status = health_note(health, driver->free_memory(driver->device, &info.free_bytes));
    if (status)
        return status;
    return sized_write(out, &info, sizeof info, SIZE_THROUGH(gpumem_device_info, max_allocation),
                       "gpumem_device_info");
}

const void *gpumem_device_extension(gpumem_device *device, const char *name, uint32_t version)
{
    if (!device || !name) {
        (void)FAIL_NULL(device ? "name" : "device");
        return NULL;
    }
    if (health_check_driver(&device->manager.health))
        return NULL;
    const driver *driver = &device->driver;
    const void *table = driver->extension ? driver->extension(driver->device, name, version) : NULL;
    if (!table)
        error_set(GPUMEM_ERROR_UNSUPPORTED, "the %s backend has no extension \"%s\" of version %u",
                  driver->info.backend, name, version);
    return table;
}

void *gpumem_device_state(const gpumem_device *device)
{
    return device ? device->driver.plugin_state : NULL;
}
