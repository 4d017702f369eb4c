/* Handles that can be checked without being dereferenced. */
#include "core.h"

#include <stdlib.h>

/* As far apart as the pointers that real handles are. */
#define SPACING 16

uint64_t fake_handle_add(struct fake_handles *handles, void *object)
{
    size_t index = handles->repeats ? 0 : handles->count;
    while (index < handles->count && handles->objects[index])
        index++;
    if (index == handles->capacity) {
        handles->capacity = 2 * handles->capacity + 16;
        handles->objects =
            fake_checked(realloc(handles->objects, handles->capacity * sizeof(void *)));
    }
    if (index == handles->count)
        handles->count++;
    handles->objects[index] = object;
    return handles->base + index * SPACING;
}

void *fake_handle_find(const struct fake_handles *handles, uint64_t handle)
{
    uint64_t distance = handle - handles->base;
    if (distance % SPACING != 0 || distance / SPACING >= handles->count)
        return NULL;
    return handles->objects[distance / SPACING];
}

void fake_handle_remove(struct fake_handles *handles, uint64_t handle)
{
    handles->objects[(handle - handles->base) / SPACING] = NULL;
}
