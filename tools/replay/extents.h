/* Where the live buffers lie, to catch two that overlap between the places that are marked. */
#ifndef GPUMEM_REPLAY_EXTENTS_H
#define GPUMEM_REPLAY_EXTENTS_H

#include <gpumem/gpumem.h>

#include <stdbool.h>

typedef struct buffer_extent {
    bool located;   /* false if it is empty, or the backend does not say where it is */
    uint64_t space; /* 0 for device addresses, or else the backend's handle */
    uint64_t start;
    uint64_t size;
} buffer_extent;

/* Empty when zeroed. It points to the extents that it holds. */
typedef struct extent_set {
    void *root;
} extent_set;

buffer_extent extent_of(const gpumem_buffer *buffer);

/* Returns `extent` on success, the extent that is in its way, or NULL if memory ran out. */
const buffer_extent *extent_set_add(extent_set *set, const buffer_extent *extent);

void extent_set_remove(extent_set *set, const buffer_extent *extent);
void extent_set_clear(extent_set *set);

#endif
