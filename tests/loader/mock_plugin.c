/* A storage-only plugin that tests copy under any name. Its section of gpumem.ini shapes its
 * devices. $MOCK_FAULT spoils its tables, which are read before any setting is. */
#include <gpumem/plugin.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A device's first field tells a right `device` argument from a wrong one. */
typedef struct mock_device {
    const char *mark;
    const gpumem_services *services;
} mock_device;

static const char mark[] = "mock";

static const gpumem_services *services_of(void *device)
{
    const mock_device *self = device;
    if (self->mark != mark)
        abort();
    return self->services;
}

static uint64_t number(const gpumem_services *services, const char *key)
{
    return services->setting_number(services, key);
}

static bool fails_at(const gpumem_services *services, const char *entry)
{
    return strcmp(services->setting_text(services, "fail"), entry) == 0;
}

static bool has_fault(const char *name)
{
    const char *fault = getenv("MOCK_FAULT");
    return fault && strcmp(fault, name) == 0;
}

static gpumem_status count_devices(const gpumem_services *services, uint32_t *out)
{
    services->log(services, GPUMEM_LOG_INFO, "counting");
    if (fails_at(services, "count"))
        return services->fail(GPUMEM_ERROR_NOT_FOUND, "libmock.so.1 is missing");
    if (fails_at(services, "start"))
        return services->fail(GPUMEM_ERROR_DRIVER, "the driver does not match the kernel");
    if (fails_at(services, "by crashing"))
        abort();
    if (fails_at(services, "by exiting"))
        _Exit(0);
    while (fails_at(services, "by hanging"))
        pause();
    if (fails_at(services, "silently"))
        return GPUMEM_ERROR_DRIVER;
    *out = (uint32_t)number(services, "devices");
    return GPUMEM_OK;
}

static gpumem_status describe_device(const gpumem_services *services, uint32_t index,
                                     gpumem_device_info *out)
{
    snprintf(out->name, sizeof out->name, "Mock %u", index);
    out->total_bytes = number(services, "memory");
    out->capabilities = index < number(services, "software") ? GPUMEM_DEVICE_SOFTWARE : 0;
    return GPUMEM_OK;
}

static gpumem_status open_device(const gpumem_services *services, uint32_t index, void **out)
{
    mock_device *self = fails_at(services, "open") ? NULL : malloc(sizeof *self);
    if (!self)
        return services->fail(GPUMEM_ERROR_DRIVER, "device %u is busy", index);
    *self = (mock_device){mark, services};
    services->log(services, GPUMEM_LOG_INFO, "open %u", index);
    *out = self;
    return GPUMEM_OK;
}

static gpumem_status wrap_device(const gpumem_services *services, const void *native,
                                 gpumem_device_info *info, void **out)
{
    info->index = *(const uint32_t *)native;
    describe_device(services, info->index, info);
    return open_device(services, info->index, out);
}

static void close_device(void *device)
{
    services_of(device)->log(services_of(device), GPUMEM_LOG_INFO, "close");
    if (fails_at(services_of(device), "in closing"))
        abort();
    free(device);
}

static void properties(void *device, gpumem_kind kind, gpumem_memory_properties *out)
{
    (void)kind;
    out->alignment = number(services_of(device), "alignment");
    out->max_block = number(services_of(device), "max_block");
}

static gpumem_status allocate(void *device, gpumem_block *block)
{
    const gpumem_services *services = services_of(device);
    block->state = malloc(block->size);
    return block->state ? GPUMEM_OK : services->fail(GPUMEM_ERROR_OUT_OF_MEMORY, "no room");
}

static void free_block(void *device, gpumem_block *block)
{
    services_of(device);
    free(block->state);
}

/* Bytes are stored inverted, so a runtime that went round these two would be found out. */
static void invert(unsigned char *to, const unsigned char *from, uint64_t size)
{
    for (uint64_t i = 0; i < size; i++)
        to[i] = (unsigned char)~from[i];
}

static gpumem_status write_block(void *device, const gpumem_block *block, uint64_t offset,
                                 const void *source, uint64_t size)
{
    if (fails_at(services_of(device), "write"))
        return services_of(device)->fail(GPUMEM_ERROR_IO, "the disk is full");
    invert((unsigned char *)block->state + offset, source, size);
    return GPUMEM_OK;
}

static gpumem_status read_block(void *device, void *destination, const gpumem_block *block,
                                uint64_t offset, uint64_t size)
{
    services_of(device);
    invert(destination, (unsigned char *)block->state + offset, size);
    return GPUMEM_OK;
}

static gpumem_status free_memory(void *device, uint64_t *out)
{
    *out = number(services_of(device), "memory") / 2;
    return GPUMEM_OK;
}

static gpumem_plugin_setting settings[] = {
    {"devices", GPUMEM_SETTING_COUNT, "2"},
    {"software", GPUMEM_SETTING_COUNT, "0"}, /* how many of the first devices are */
    {"memory", GPUMEM_SETTING_SIZE, "1 GiB"},
    {"alignment", GPUMEM_SETTING_COUNT, "0"},
    {"max_block", GPUMEM_SETTING_SIZE, "0"},
    {"fail", GPUMEM_SETTING_TEXT, NULL},
    {0},
};

/* Each table has what a later release might add behind it. */
static struct {
    gpumem_controller table;
    void (*later)(void *);
} storage = {{.struct_size = sizeof storage.table,
              .properties = properties,
              .allocate = allocate,
              .free = free_block,
              .write = write_block,
              .read = read_block},
             close_device};

static struct {
    gpumem_plugin table;
    void (*later)(void *);
} plugin = {{.struct_size = sizeof plugin.table,
             .abi_version = GPUMEM_PLUGIN_ABI_VERSION,
             .settings = settings,
             .count_devices = count_devices,
             .describe_device = describe_device,
             .open_device = open_device,
             .close_device = close_device,
             .storage = &storage.table,
             .wrap_device = wrap_device,
             .free_memory = free_memory},
            close_device};

static const gpumem_paging half_paging = {.struct_size = sizeof half_paging};

const gpumem_plugin *gpumem_plugin_entry(const gpumem_services *services)
{
    if (has_fault("refuse")) {
        services->fail(GPUMEM_ERROR_PLUGIN, "not today");
        return NULL;
    }
    if (has_fault("longer")) {
        plugin.table.struct_size = sizeof plugin;
        storage.table.struct_size = sizeof storage;
    }
    if (has_fault("shorter")) {
        plugin.table.struct_size = offsetof(gpumem_plugin, staging);
        storage.table.struct_size = offsetof(gpumem_controller, map);
    }
    if (has_fault("too short"))
        plugin.table.struct_size = offsetof(gpumem_plugin, storage);
    if (has_fault("no size"))
        storage.table.struct_size = 0;
    if (has_fault("too new"))
        plugin.table.abi_version = 99;
    if (has_fault("too old"))
        plugin.table.abi_version = 0;
    if (has_fault("no read"))
        storage.table.read = NULL;
    if (has_fault("staging alone"))
        plugin.table.staging = &storage.table;
    if (has_fault("half paging"))
        plugin.table.paging = &half_paging;
    if (has_fault("bad default"))
        settings[0].default_value = "two";
    if (has_fault("bad key"))
        settings[0].key = "Devices";
    return &plugin.table;
}
