/* A CUDA device, and the driver table that serves it. */
#ifndef CUDA_DEVICE_H
#define CUDA_DEVICE_H

#include "../common/device.h"
#include "library.h"

struct cuda_device {
    struct gpu_device common;
    CUdevice handle;
    CUcontext context;
    bool retains_context; /* the primary one; otherwise it is the application's */
    size_t access_count;
    CUmemAccessDesc access[]; /* the devices that may use its pages */
};

extern const struct gpu_driver cuda_driver;

static inline CUmemAllocationProp cuda_page_properties(int ordinal)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, ordinal}};
}

#endif
