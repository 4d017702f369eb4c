/* Owning memory through a bare address, for the calls that allocate and free by one. */
#ifndef GPUMEM_OBJECTS_ADDRESS_H
#define GPUMEM_OBJECTS_ADDRESS_H

#include "objects/buffer.h"

/* Fails unless the device's buffers have addresses. */
gpumem_status address_check(gpumem_device *device, const char *caller);

static inline void *address_pointer(const range *buffer)
{
    return (void *)(uintptr_t)buffer->address; /* NOLINT(performance-no-int-to-ptr) */
}

/* Trades a new buffer for its pointer, or releases it. */
gpumem_status address_give(range *buffer, void **out);

/* The warm malloc. Holds the lane's lock. NULL leaves it to the slow path, as always happens on a
 * backend without addresses, where the registry never has room. */
static inline void *address_take_warm(lane *lane, uint64_t size)
{
    range *taken = registry_has_room(&lane->registry) ? lane_take_warm(lane, size) : NULL;
    if (UNLIKELY(!taken))
        return NULL;
    registry_add(&lane->registry, taken);
    return address_pointer(taken);
}

/* The free of a pointer whose home is the lane. Holds the lane's lock, and releases it. False if
 * the caller has to look for it with address_lock. */
static inline bool address_free_at_home(lane *lane, void *pointer)
{
    range *root = registry_take(&lane->registry, (uintptr_t)pointer);
    bool warm = root && atomic_load_explicit(&root->references, memory_order_acquire) == 1 &&
                lane_can_put_warm(lane, root);
    if (LIKELY(warm)) {
        lane_put_warm(lane, root);
    } else if (root && lane->gate) {
        /* The arena must record this use: another reference may outlast the capture. */
        registry_add(&lane->registry, root);
        root = NULL;
    }
    spin_release(&lane->lock);
    if (UNLIKELY(root && !warm))
        gpumem_buffer_release(root);
    return root;
}

/* Finds the buffer that was given out as `pointer`, and returns with its lane locked. */
gpumem_status address_lock(gpumem_device *device, void *pointer, range **out);

#endif
