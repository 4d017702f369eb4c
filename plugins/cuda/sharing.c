/* Choosing how far a device's pages can be shared: with network cards, and with other processes. */
#include "sharing.h"

#include "device.h"

#include <stdatomic.h>

enum {
    EXPORTABLE = 1 << 0,
    RDMA_CAPABLE = 1 << 1,
    UNTRIED = 1 << 2 /* the other bits are only what the device offers */
};

static CUmemAllocationProp properties_for(const struct cuda_device *device, unsigned sharing)
{
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = sharing & EXPORTABLE ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : 0,
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, device->common.ordinal},
        .allocFlags.gpuDirectRDMACapable = (sharing & RDMA_CAPABLE) != 0,
    };
}

static struct gpu_result try_mapping(const struct gpu_device *device, uint64_t page)
{
    uint64_t size = device->page_unit;
    uint64_t address = 0;
    struct gpu_result result = cuda_driver.reserve(size, size, &address);
    if (result.code != CUDA_SUCCESS)
        return result;
    result = cuda_driver.map(address, size, page);
    if (result.code == CUDA_SUCCESS) {
        result = cuda_driver.grant_access(device, address, size);
        gpu_warn(device, cuda_driver.unmap(address, size));
    }
    gpu_warn(device, cuda_driver.unreserve(address, size));
    return result;
}

/* WSL2 offers RDMA and makes such a page, and then refuses access to it. So each subset of the
 * offer is tried on a page, the largest first. A device that is full, or on which nothing works,
 * says nothing about sharing, and the trial is left for the next page. */
static struct gpu_result try_offer(const struct cuda_device *device, unsigned offer, unsigned *out)
{
    const struct gpu_device *common = &device->common;
    for (*out = offer;; *out = (*out - 1) & offer) {
        CUmemAllocationProp properties = properties_for(device, *out);
        CUmemGenericAllocationHandle page = 0;
        struct gpu_result result = CUDA_CALL(cuMemCreate, &page, common->page_unit, &properties, 0);
        if (result.code == CUDA_ERROR_OUT_OF_MEMORY)
            return result;
        if (result.code == CUDA_SUCCESS) {
            result = try_mapping(common, page);
            gpu_warn(common, cuda_driver.destroy_page(page));
        }
        if (result.code == CUDA_SUCCESS || *out == 0)
            return result;
        common->services->log(common->services, GPUMEM_LOG_INFO,
                              "device %d offers pages that are%s%s, but %s failed with %s",
                              common->ordinal, *out & RDMA_CAPABLE ? " RDMA-capable" : "",
                              *out & EXPORTABLE ? " exportable" : "", result.call,
                              cuda_driver.error_name(result.code));
    }
}

/* Threads that come at once each make the trial, and find the same. */
struct gpu_result cuda_page_properties(struct cuda_device *device, CUmemAllocationProp *out)
{
    struct gpu_result result = {0};
    unsigned sharing = atomic_load(&device->sharing);
    if (sharing & UNTRIED) {
        result = try_offer(device, sharing & ~(unsigned)UNTRIED, &sharing);
        if (result.code == CUDA_SUCCESS)
            atomic_store(&device->sharing, sharing);
    }
    *out = properties_for(device, sharing);
    return result;
}

struct gpu_result cuda_sharing_start(struct cuda_device *device)
{
    int exportable = 0;
    int rdma = 0;
    struct gpu_result result =
        CUDA_CALL(cuDeviceGetAttribute, &exportable,
                  CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, device->handle);
    if (result.code == CUDA_SUCCESS)
        result =
            CUDA_CALL(cuDeviceGetAttribute, &rdma,
                      CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, device->handle);
    unsigned offer = (exportable ? EXPORTABLE : 0U) | (rdma ? RDMA_CAPABLE : 0U);
    CUmemAllocationProp properties = properties_for(device, offer);
    size_t unit = 0;
    if (result.code == CUDA_SUCCESS)
        result = CUDA_CALL(cuMemGetAllocationGranularity, &unit, &properties,
                           CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    if (result.code != CUDA_SUCCESS)
        return result;
    device->common.page_unit = unit;
    atomic_init(&device->sharing, offer ? offer | UNTRIED : 0);
    /* This spares the first allocation the trial. If it fails, that allocation tries again. */
    (void)cuda_page_properties(device, &properties);
    return result;
}
