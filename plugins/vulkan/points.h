/* Reads the timeline values that the application's batches wait for or signal. */
#ifndef VULKAN_POINTS_H
#define VULKAN_POINTS_H

#include "stream.h"

struct vulkan_point {
    VkSemaphore handle;
    uint64_t value;
};

struct vulkan_cursor {
    const struct vulkan_submits *submits;
    bool of_signals;
    uint32_t batch, index; /* both start at 0 */
    struct vulkan_point point;
};

/* Moves to the next point with a value, if there is one. Vulkan ignores the value that comes with a
 * binary semaphore, so a point may name one of those. */
bool vulkan_cursor_next(struct vulkan_cursor *cursor);

#endif
