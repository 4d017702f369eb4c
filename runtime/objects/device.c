/* A device: a plugin's open device under a pool manager. */
#include "objects/device.h"

#include "base/error.h"
#include "base/sized.h"
#include "base/thread.h"
#include "objects/counted.h"
#include "objects/lifecycle.h"
#include "objects/runtime.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    IDLE_POLL_NS = 1000000
};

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
    if (status) {
        free(device);
        return status;
    }
    const pool *storage = &device->manager.pools[GPUMEM_KIND_STORAGE];
    gpumem_device_info *info = &device->driver.info;
    info->capabilities |= derived_capabilities(opened);
    info->alignment = storage->alignment;
    info->max_allocation = storage->largest_allocation;
    atomic_init(&device->references, 1);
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
    return count_up_unless_zero(&device->references);
}

gpumem_device *gpumem_device_retain(gpumem_device *device)
{
    if (device)
        atomic_fetch_add(&device->references, 1);
    return device;
}

static void close_device(gpumem_device *device)
{
    gpumem_runtime *runtime = device->runtime;
    runtime_forget_device(runtime, device);
    manager_destroy(&device->manager);
    device->driver.close(device->driver.device);
    free(device);
    gpumem_runtime_release(runtime);
}

/* Drivers crash if they are called while they shut down, so a closing thread holds this lock around
 * its calls, and gives up once the process is exiting. */
static pthread_mutex_t exit_lock = PTHREAD_MUTEX_INITIALIZER;
static bool exiting;
static pid_t closers_process;

static void note_exit(void)
{
    if (getpid() != closers_process)
        return; /* a forked child has the lock as it was, and none of the threads */
    pthread_mutex_lock(&exit_lock);
    exiting = true;
    pthread_mutex_unlock(&exit_lock);
}

/* The driver has been loaded by now, so this handler runs before the driver's own. */
static void watch_for_exit(void)
{
    closers_process = getpid();
    (void)atexit(note_exit);
}

static void *close_when_idle(void *device)
{
    for (bool done = false; !done;) {
        nanosleep(&(struct timespec){.tv_nsec = IDLE_POLL_NS}, NULL);
        pthread_mutex_lock(&exit_lock);
        done = exiting || manager_is_idle(&((gpumem_device *)device)->manager);
        if (done && !exiting)
            close_device(device);
        pthread_mutex_unlock(&exit_lock);
    }
    return NULL;
}

static bool close_in_background(gpumem_device *device)
{
    static pthread_once_t watching = PTHREAD_ONCE_INIT;
    pthread_once(&watching, watch_for_exit);
    pthread_t thread;
    if (!thread_start(&thread, NULL, close_when_idle, device))
        return false;
    pthread_detach(thread);
    return true;
}

static void release(gpumem_device *device, bool may_wait)
{
    if (!device || atomic_fetch_sub(&device->references, 1) != 1)
        return;
    saved_error saved;
    error_save(&saved);
    if (may_wait || device->driver.wrapped || manager_is_idle(&device->manager) ||
        !close_in_background(device))
        close_device(device);
    error_restore(&saved);
}

void gpumem_device_release(gpumem_device *device)
{
    release(device, true);
}

void device_release_without_waiting(gpumem_device *device)
{
    release(device, false);
}

pool *device_pool(gpumem_device *device, gpumem_kind kind, const char *caller)
{
    if (!device)
        error_set(GPUMEM_ERROR_INVALID_ARGUMENT, "%s: device is NULL", caller);
    else if ((unsigned)kind >= KIND_COUNT)
        error_set(GPUMEM_ERROR_INVALID_ARGUMENT, "%s: %d is not a gpumem_kind", caller, (int)kind);
    else
        return &device->manager.pools[kind];
    return NULL;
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
