/* What the tests of bare streams share. */
#ifndef HAZARDS_BARE_H
#define HAZARDS_BARE_H

#include "hazards/graph.h"

#define SIZE (16 * MIB)

static inline void *take_on(const rig *rig, void *native, uint64_t size)
{
    void *pointer = NULL;
    MUST(gpumem_malloc_on(rig->device, native, size, 0, &pointer));
    return pointer;
}

/* Allocates and frees, and tells where the memory was. */
static inline uint64_t cycle(const rig *rig, void *native, uint64_t size)
{
    void *pointer = take_on(rig, native, size);
    MUST(gpumem_free_on(rig->device, native, pointer));
    return (uintptr_t)pointer;
}

static inline bool are_apart(uint64_t one, uint64_t other)
{
    return one + SIZE <= other || other + SIZE <= one;
}

#endif
