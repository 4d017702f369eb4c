/* The host backend's entry point, settings and devices. */
#include "device.h"
#include "stream.h"
#include "system.h"

#include <gpumem/host.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DEVICES 64

/* Untouched memory costs nothing, so a laptop can replay what was recorded on a large GPU. */
#define LEAST_DEFAULT_MEMORY (UINT64_C(64) << 30)

static char default_memory[24];

static const gpumem_plugin_setting settings[] = {
    {"memory", GPUMEM_SETTING_SIZE, default_memory},
    {"devices", GPUMEM_SETTING_COUNT, "1"},
    {"overcommit", GPUMEM_SETTING_SWITCH, "off"},
    {NULL, GPUMEM_SETTING_TEXT, NULL},
};

static void choose_default_memory(void)
{
    uint64_t size = host_system_memory_size();
    if (size < LEAST_DEFAULT_MEMORY)
        size = LEAST_DEFAULT_MEMORY;
    (void)snprintf(default_memory, sizeof default_memory, "%" PRIu64 " GiB", size >> 30);
}

static gpumem_status count_devices(const gpumem_services *services, uint32_t *out)
{
    uint64_t count = services->setting_number(services, "devices");
    if (count < 1 || count > MAX_DEVICES)
        return services->fail(GPUMEM_ERROR_CONFIG,
                              "[host] devices is %" PRIu64 ", but must be from 1 to %d", count,
                              MAX_DEVICES);
    if (services->setting_number(services, "memory") == 0)
        return services->fail(GPUMEM_ERROR_CONFIG, "[host] memory must be more than 0");
    *out = (uint32_t)count;
    return GPUMEM_OK;
}

/* What storage may take of a container's memory. */
static uint64_t find_share(const gpumem_services *services, cgroup *container)
{
    cgroup_find("memory", container);
    uint64_t share = cgroup_memory_share(container);
    bool holds = share != CGROUP_NO_LIMIT && !services->setting_number(services, "overcommit");
    return holds ? share : CGROUP_NO_LIMIT;
}

static uint64_t capacity_within(const gpumem_services *services, uint64_t share)
{
    uint64_t memory = services->setting_number(services, "memory");
    return memory < share ? memory : share;
}

static gpumem_status describe_device(const gpumem_services *services, uint32_t index,
                                     gpumem_device_info *out)
{
    (void)index;
    (void)snprintf(out->name, sizeof out->name, "Host memory");
    cgroup container;
    out->total_bytes = capacity_within(services, find_share(services, &container));
    out->capabilities = GPUMEM_DEVICE_ADDRESSES | GPUMEM_DEVICE_SOFTWARE;
    return GPUMEM_OK;
}

static gpumem_status open_device(const gpumem_services *services, uint32_t index, void **out)
{
    (void)index;
    struct host_device *device = calloc(1, sizeof *device);
    if (!device)
        return host_system_fail(services, "calloc", sizeof *device, ENOMEM);
    device->services = services;
    uint64_t share = find_share(services, &device->container);
    device->is_contained = share != CGROUP_NO_LIMIT;
    device->capacity = capacity_within(services, share);
    pthread_mutex_init(&device->streams_lock, NULL);

    gpumem_status status = host_stream_create(device, &device->default_stream);
    if (status != GPUMEM_OK) {
        pthread_mutex_destroy(&device->streams_lock);
        free(device);
        return status;
    }
    host_paging_open(device);
    *out = device;
    return GPUMEM_OK;
}

static void close_device(void *state)
{
    struct host_device *device = state;
    host_stream_release(device->default_stream);
    host_paging_close(device);
    pthread_mutex_destroy(&device->streams_lock);
    free(device);
}

static gpumem_status free_memory(void *state, uint64_t *out)
{
    const struct host_device *device = state;
    *out = device->capacity - atomic_load(&device->used);
    return GPUMEM_OK;
}

static const void *find_extension(void *state, const char *name, uint32_t version)
{
    static const gpumem_host_extension extension = {
        .struct_size = sizeof extension,
        .launch = host_queue_launch,
    };
    (void)state;
    return strcmp(name, GPUMEM_HOST_EXTENSION) == 0 && version <= 1 ? &extension : NULL;
}

const gpumem_plugin *gpumem_plugin_entry(const gpumem_services *services)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static const gpumem_plugin plugin = {
        .struct_size = sizeof plugin,
        .abi_version = GPUMEM_PLUGIN_ABI_VERSION,
        .settings = settings,
        .count_devices = count_devices,
        .describe_device = describe_device,
        .open_device = open_device,
        .close_device = close_device,
        .storage = &host_storage,
        .staging = &host_visible,
        .uniform = &host_visible,
        .pinned = &host_visible,
        .queues = &host_queues,
        .paging = &host_paging,
        .free_memory = free_memory,
        .extension = find_extension,
    };
    (void)services;
    pthread_once(&once, choose_default_memory);
    return &plugin;
}
