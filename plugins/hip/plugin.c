/* The HIP backend's entry point and devices. */
#include "device.h"

#include <stdlib.h>
#include <string.h>

/* The attribute that tells it has no stable number. A refused pitch is copied row by row. */
#define MAX_PITCH INT32_MAX

#define OLD_FOR_PAGING                                                                             \
    "paging needs ROCm 6.4 or later: earlier releases cannot use several pages as one buffer"

static gpumem_status count_devices(const gpumem_services *services, uint32_t *out)
{
    gpumem_status status = hip_library_load(services);
    if (status != GPUMEM_OK)
        return status;

    int count = 0;
    hipError_t before = hip_library.hipPeekAtLastError();
    struct gpu_result result = HIP_CALL(hipInit, 0);
    if (result.code == hipSuccess)
        result = HIP_CALL(hipGetDeviceCount, &count);
    hip_forget_own_error(before);

    /* Releases differ in what they call a machine without a GPU. */
    if (result.code == hipErrorNoDevice || result.code == hipErrorInvalidDevice ||
        result.code == hipErrorInsufficientDriver || (result.code == hipSuccess && count == 0))
        return services->fail(GPUMEM_ERROR_NOT_FOUND,
                              "%s finds no AMD GPU (%s gave %s); if there is one, check access to "
                              "/dev/kfd, HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES",
                              hip_library.name, result.call, hip_driver.error_name(result.code));
    *out = (uint32_t)count;
    return gpu_check(services, &hip_driver, result);
}

static gpumem_status describe_device(const gpumem_services *services, uint32_t index,
                                     gpumem_device_info *out)
{
    hipDevice_t handle = 0;
    hipUUID uuid = {{0}};
    size_t total = 0;
    hipError_t before = hip_library.hipPeekAtLastError();
    struct gpu_result result = HIP_CALL(hipDeviceGet, &handle, (int)index);
    if (result.code == hipSuccess)
        result = HIP_CALL(hipDeviceGetName, out->name, (int)sizeof out->name, handle);
    if (result.code == hipSuccess)
        result = HIP_CALL(hipDeviceGetUuid, &uuid, handle);
    if (result.code == hipSuccess)
        result = HIP_CALL(hipDeviceTotalMem, &total, handle);
    hip_forget_own_error(before);
    memcpy(out->uuid, uuid.bytes, sizeof out->uuid);
    out->total_bytes = total;
    out->capabilities = GPUMEM_DEVICE_ADDRESSES;
    return gpu_check(services, &hip_driver, result);
}

/* The attribute for virtual memory has no stable number either, so a refusal is the answer. */
static struct gpu_result read_page_unit(struct gpu_device *device)
{
    if (hip_is_before(HIP_FIRST_PAGING_RELEASE)) {
        device->services->log(device->services, GPUMEM_LOG_INFO, "%s", OLD_FOR_PAGING);
        return (struct gpu_result){0};
    }

    size_t unit = 0;
    hipMemAllocationProp properties = hip_page_properties(device->ordinal);
    struct gpu_result result = HIP_CALL(hipMemGetAllocationGranularity, &unit, &properties,
                                        hipMemAllocationGranularityMinimum);
    if (result.code == hipErrorNotSupported || result.code == hipErrorInvalidValue)
        return (struct gpu_result){0};
    device->page_unit = unit;
    return result;
}

/* hipDeviceEnablePeerAccess does not reach pages: each mapping has to name who may use it. */
static struct gpu_result list_access(struct hip_device *device, int device_count)
{
    bool peers = gpu_wants_peer_access(device->common.services);
    struct gpu_result result = {0};
    for (int ordinal = 0; result.code == hipSuccess && ordinal < device_count; ordinal++) {
        int allowed = ordinal == device->common.ordinal;
        if (peers && !allowed)
            result = HIP_CALL(hipDeviceCanAccessPeer, &allowed, ordinal, device->common.ordinal);
        if (allowed)
            device->access[device->access_count++] = (hipMemAccessDesc){
                {hipMemLocationTypeDevice, ordinal}, hipMemAccessFlagsProtReadWrite};
    }
    return result;
}

static gpumem_status open_device(const gpumem_services *services, uint32_t index, void **out)
{
    uint32_t count = 0;
    gpumem_status status = count_devices(services, &count);
    if (status != GPUMEM_OK)
        return status;
    struct hip_device *device = calloc(1, sizeof *device + count * sizeof *device->access);
    if (!device)
        return services->fail(GPUMEM_ERROR_OUT_OF_MEMORY, "no host memory for a device");
    device->common = (struct gpu_device){
        .services = services,
        .driver = &hip_driver,
        .ordinal = (int)index,
        .paging_opt_in = true, /* ROCm has open reports of lost writes on fresh mappings */
        .max_pitch = MAX_PITCH,
    };

    struct gpu_scope scope = gpu_enter(&device->common);
    if (gpu_ok(&scope))
        scope.result = hip_read_release();
    if (gpu_ok(&scope))
        scope.result = read_page_unit(&device->common);
    if (gpu_ok(&scope))
        scope.result = list_access(device, (int)count);
    status = gpu_leave(&scope);
    if (status == GPUMEM_OK)
        *out = device;
    else
        free(device);
    return status;
}

const gpumem_plugin *gpumem_plugin_entry(const gpumem_services *services)
{
    static const gpumem_plugin plugin = {
        .struct_size = sizeof plugin,
        .abi_version = GPUMEM_PLUGIN_ABI_VERSION,
        .flags = GPUMEM_PLUGIN_ENDS_AT_EXIT,
        .settings = gpu_settings,
        .count_devices = count_devices,
        .describe_device = describe_device,
        .open_device = open_device,
        .close_device = free,
        .storage = &gpu_storage,
        .staging = &gpu_visible,
        .uniform = &gpu_visible,
        .pinned = &gpu_visible,
        /* Depending on the release, hipMemcpyAsync reads a pageable source after it has returned,
         * or waits for the whole stream. */
        .queues = &gpu_staged_queues,
        .paging = &gpu_paging,
        .free_memory = gpu_free_memory,
    };
    (void)services;
    return &plugin;
}
