/* A HIP device, and the driver table that serves it. */
#ifndef HIP_DEVICE_H
#define HIP_DEVICE_H

#include "../common/device.h"
#include "library.h"

struct hip_device {
    struct gpu_device common;
    size_t access_count;
    hipMemAccessDesc access[]; /* the devices that may use its pages */
};

extern const struct gpu_driver hip_driver;

static inline hipMemAllocationProp hip_page_properties(int ordinal)
{
    return (hipMemAllocationProp){.type = hipMemAllocationTypePinned,
                                  .location = {hipMemLocationTypeDevice, ordinal}};
}

#endif
