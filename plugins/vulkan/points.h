/* Reads the timeline values that the application's batches wait for or signal. */
#ifndef VULKAN_POINTS_H
#define VULKAN_POINTS_H

#include "stream.h"

struct vulkan_cursor {
    const struct vulkan_submits *submits;
    uint32_t batch, index; /* all but `submits` start as zeroes */
    bool is_signal;
    struct vulkan_point point;
};

/* Moves to the next point with a value, if there is one: a batch's waits, and then its signals. A
 * point may name a binary semaphore. */
bool vulkan_cursor_next(struct vulkan_cursor *cursor);

#endif
