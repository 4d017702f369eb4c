/* A set of disjoint extents in the C library's search tree. */
#include "replay/extents.h"

#include <search.h>

/* Extents that overlap compare equal, which is a total order among those that do not. */
static int compare_extents(const void *left_key, const void *right_key)
{
    const buffer_extent *left = left_key;
    const buffer_extent *right = right_key;
    if (left->space != right->space)
        return left->space < right->space ? -1 : 1;
    if (left->start < right->start)
        return right->start - left->start < left->size ? 0 : -1;
    return left->start - right->start < right->size ? 0 : 1;
}

buffer_extent extent_of(const gpumem_buffer *buffer)
{
    buffer_extent extent = {.start = gpumem_buffer_address(buffer),
                            .size = gpumem_buffer_size(buffer)};
    if (extent.size && !extent.start)
        extent.located =
            gpumem_buffer_native(buffer, &extent.space, &extent.start) == GPUMEM_OK && extent.space;
    else
        extent.located = extent.size > 0;
    return extent;
}

const buffer_extent *extent_set_add(extent_set *set, const buffer_extent *extent)
{
    if (!extent->located)
        return extent;
    const buffer_extent *const *node = tsearch(extent, &set->root, compare_extents);
    return node ? *node : NULL;
}

void extent_set_remove(extent_set *set, const buffer_extent *extent)
{
    if (extent->located)
        tdelete(extent, &set->root, compare_extents);
}

void extent_set_clear(extent_set *set)
{
    while (set->root)
        extent_set_remove(set, *(const buffer_extent *const *)set->root);
}
