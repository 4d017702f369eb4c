/* Tells which of the application's waits follow their signal, as a binary semaphore's always do.
 *
 * Vulkan does not say which semaphores are binary, and a program may give those any values. Such a
 * semaphore is signalled again while its wait is pending, which on a timeline could be a deadlock.
 * The difference is that this wait already has its signal. */
#include "binary.h"

#include <stddef.h>

static struct vulkan_last_signal *find(struct vulkan_signals *signals, VkSemaphore handle)
{
    for (size_t i = 0; i < signals->added && i < VULKAN_REMEMBERED_SEMAPHORES; i++)
        if (signals->entries[i].point.handle == handle)
            return &signals->entries[i];
    return NULL;
}

static struct vulkan_last_signal *find_or_add(struct vulkan_signals *signals, VkSemaphore handle)
{
    struct vulkan_last_signal *last = find(signals, handle);
    if (last)
        return last;
    last = &signals->entries[signals->added++ % VULKAN_REMEMBERED_SEMAPHORES];
    *last = (struct vulkan_last_signal){.point.handle = handle};
    return last;
}

void vulkan_binary_note_signal(struct vulkan_signals *signals, struct vulkan_point signal)
{
    find_or_add(signals, signal.handle)->point = signal;
}

void vulkan_binary_note_proof(struct vulkan_signals *signals, VkSemaphore handle)
{
    find_or_add(signals, handle)->is_binary = true;
}

/* A higher value is no match, since a timeline's signal of 2 may itself be waiting for 1. And an
 * entry lasts only while signals and waits alternate, since a new semaphore may get the handle. */
bool vulkan_binary_take_signal(struct vulkan_signals *signals, struct vulkan_point wait)
{
    struct vulkan_last_signal *last = find(signals, wait.handle);
    if (!last)
        return false;
    last->is_binary = last->is_binary && last->point.value;
    bool matches = last->is_binary || last->point.value == wait.value;
    last->point.value = 0;
    return matches;
}
