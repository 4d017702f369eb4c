/* Tells which of the application's waits follow their signal, as a binary semaphore's always do. */
#ifndef VULKAN_BINARY_H
#define VULKAN_BINARY_H

#include "functions.h"

#include <stdbool.h>

#define VULKAN_REMEMBERED_SEMAPHORES 256

/* A semaphore and a value. Vulkan ignores the value that comes with a binary semaphore. */
struct vulkan_point {
    VkSemaphore handle;
    uint64_t value;
};

/* The semaphores that the application's batches have signalled. A new one replaces the oldest. */
struct vulkan_signals {
    uint64_t added;
    struct vulkan_last_signal {
        struct vulkan_point point; /* its value is 0 once a wait has taken the signal */
        bool is_binary;
    } entries[VULKAN_REMEMBERED_SEMAPHORES];
};

void vulkan_binary_note_signal(struct vulkan_signals *signals, struct vulkan_point signal);
/* For a semaphore that has done what no timeline can. Its values no longer have to match. */
void vulkan_binary_note_proof(struct vulkan_signals *signals, VkSemaphore handle);
/* Whether the wait is for the semaphore's last signal, which no other wait can then take. */
bool vulkan_binary_take_signal(struct vulkan_signals *signals, struct vulkan_point wait);

#endif
