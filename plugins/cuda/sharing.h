/* Choosing how far a device's pages can be shared: with network cards, and with other processes. */
#ifndef CUDA_SHARING_H
#define CUDA_SHARING_H

#include "types.h"

#include "../common/driver.h"

struct cuda_device;

/* The device is entered for both. This asks what it offers, and sets its page unit. */
struct gpu_result cuda_sharing_start(struct cuda_device *device);

/* What to make a page with: the most sharing that works on the device. */
struct gpu_result cuda_page_properties(struct cuda_device *device, CUmemAllocationProp *out);

#endif
