/* Finds a lane's leaked and malloc'd buffers by address. The lane's lock guards it. */
#ifndef GPUMEM_POOL_REGISTRY_H
#define GPUMEM_POOL_REGISTRY_H

#include "pool/record.h"

/* An open-addressed table keyed by each buffer's start. Once somebody has searched by an inner
 * address, each buffer is also keyed by its anchor: the address within it that has the most
 * trailing zeros. Any address in a buffer rounds up or down to the anchor. */
typedef struct registry {
    struct registry_slot *slots;
    size_t capacity; /* a power of two, or 0 */
    size_t used;
    unsigned shift; /* leaves a hash as many bits as an index has */
    bool anchored;
} registry;

/* Makes room for one buffer. False if the host is out of memory. */
bool registry_grow(registry *registry);

static inline bool registry_has_room(const registry *registry)
{
    return (registry->used + 2) * 2 <= registry->capacity;
}

void registry_add(registry *registry, range *buffer);
void registry_remove(registry *registry, const range *buffer);

/* Finds the buffer that starts at `address`. */
range *registry_find(const registry *registry, uint64_t address);

/* Finds it and removes it. */
range *registry_take(registry *registry, uint64_t address);

/* Finds the buffer that contains `address`. False if the host is out of memory. */
bool registry_find_around(registry *registry, uint64_t address, range **out);

/* Frees the table if it is empty. */
void registry_trim(registry *registry);

#endif
