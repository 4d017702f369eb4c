/* A device's settings, entering it, and reporting what its driver answered. */
#include "device.h"

const gpumem_plugin_setting gpu_settings[] = {
    {"peer_access", GPUMEM_SETTING_SWITCH, "off"},
    {NULL, GPUMEM_SETTING_TEXT, NULL},
};

bool gpu_wants_peer_access(const gpumem_services *services)
{
    return services->setting_number(services, "peer_access") != 0;
}

gpumem_status gpu_check(const gpumem_services *services, const struct gpu_driver *driver,
                        struct gpu_result result)
{
    if (result.code == 0)
        return GPUMEM_OK;
    gpumem_status status = driver->classify(result.code);
    /* The driver's arguments are ours, so their refusal is not the caller's mistake. */
    if (status == GPUMEM_ERROR_INVALID_ARGUMENT)
        status = GPUMEM_ERROR_DRIVER;
    return services->fail(status, "%s failed with %s (%d)%s", result.call,
                          driver->error_name(result.code), result.code,
                          status == GPUMEM_ERROR_DEVICE_LOST ? ": the device is lost" : "");
}

void gpu_warn(const struct gpu_device *device, struct gpu_result result)
{
    if (result.code == 0)
        return;
    /* On a lost device every release fails, which is no news. */
    bool lost = device->driver->classify(result.code) == GPUMEM_ERROR_DEVICE_LOST;
    device->services->log(device->services, lost ? GPUMEM_LOG_DEBUG : GPUMEM_LOG_WARNING,
                          "%s failed with %s (%d)", result.call,
                          device->driver->error_name(result.code), result.code);
}

struct gpu_scope gpu_enter(const struct gpu_device *device)
{
    struct gpu_scope scope = {.device = device};
    scope.result = device->driver->enter(device, &scope.saved);
    scope.entered = gpu_ok(&scope);
    return scope;
}

gpumem_status gpu_leave(const struct gpu_scope *scope)
{
    const struct gpu_device *device = scope->device;
    if (scope->entered)
        device->driver->leave(scope->saved);
    return gpu_check(device->services, device->driver, scope->result);
}

void gpu_leave_with_warning(const struct gpu_scope *scope)
{
    if (scope->entered)
        scope->device->driver->leave(scope->saved);
    gpu_warn(scope->device, scope->result);
}
