/* The driver table that serves a HIP device, and what the device's pages are. */
#ifndef HIP_DEVICE_H
#define HIP_DEVICE_H

#include "../common/device.h"
#include "library.h"

extern const struct gpu_driver hip_driver;

static inline hipMemAllocationProp hip_page_properties(int ordinal)
{
    return (hipMemAllocationProp){.type = hipMemAllocationTypePinned,
                                  .location = {hipMemLocationTypeDevice, ordinal}};
}

#endif
