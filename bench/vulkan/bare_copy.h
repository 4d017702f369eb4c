/* The ceiling for a transfer: one vkCmdCopyBuffer between host-visible and device-local memory. */
#ifndef GPUMEM_BENCH_BARE_COPY_H
#define GPUMEM_BENCH_BARE_COPY_H

#include <gpumem/vulkan.h>

/* Its memory and commands last as long as the process. */
typedef struct bare_copy {
    gpumem_vulkan_device native;
    uint64_t *source; /* mapped and coherent, as `destination` is */
    uint64_t *destination;
    VkCommandBuffer upload;   /* from `source` to the device */
    VkCommandBuffer download; /* from there to `destination` */
    VkFence fence;
} bare_copy;

/* Takes only the handles from gpumem. Both calls end the process on failure. */
void bare_copy_open(bare_copy *copy, const gpumem_vulkan_device *native, uint64_t size);

/* Submits `upload` or `download` and waits for it. */
void bare_copy_run(const bare_copy *copy, VkCommandBuffer commands);

#endif
