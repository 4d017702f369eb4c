/* Masks: the variables by which a user or a scheduler hides GPUs from CUDA and HIP. Those two obey
 * them by themselves. Vulkan offers the same GPUs and knows no mask, so `auto` asks here. */
#ifndef GPUMEM_CONFIG_MASKS_H
#define GPUMEM_CONFIG_MASKS_H

#include <stdint.h>

#define MASKS_ANY_COUNT UINT32_MAX
#define MASKS_HIDDEN_FORMAT "$%s hides its GPUs; name it to use one"

/* Each returns a variable's name, or NULL if none fits. */

/* The mask that leaves none of the backend's GPUs visible, where it has `gpu_count` of them. */
const char *mask_that_hides_all(const char *backend, uint32_t gpu_count);

/* The mask that may hide some of the backend's GPUs. */
const char *mask_that_may_hide_some(const char *backend, uint32_t gpu_count);

#endif
