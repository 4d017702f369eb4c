/* A device: a plugin's open device under a pool manager. */
#include "objects/device.h"

#include "base/error.h"
#include "base/sized.h"
#include "objects/counted.h"
#include "objects/lifecycle.h"

#include <signal.h>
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

gpumem_status device_create(gpumem_runtime *runtime, const driver *opened,
                            const device_settings *settings, const logger *log, gpumem_device **out)
{
    gpumem_device *device = aligned_alloc(_Alignof(gpumem_device), sizeof *device);
    if (!device)
        return FAIL_NO_HOST_MEMORY("a device");
    memset(device, 0, sizeof *device);
    device->driver = *opened;
    gpumem_status status = manager_init(&device->manager, &device->driver, settings);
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
    device->log = log;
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

static void *close_device(void *argument)
{
    gpumem_device *device = argument;
    gpumem_runtime *runtime = device->runtime;
    runtime_forget_device(runtime, device);
    manager_destroy(&device->manager);
    device->driver.close(device->driver.device);
    free(device);
    gpumem_runtime_release(runtime);
    return NULL;
}

/* The thread takes none of the application's signals. */
static bool close_in_background(gpumem_device *device)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, close_device, device) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

static void release(gpumem_device *device, bool may_wait)
{
    if (!device || atomic_fetch_sub(&device->references, 1) != 1)
        return;
    saved_error saved;
    error_save(&saved);
    if (may_wait || manager_is_idle(&device->manager) || !close_in_background(device))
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
