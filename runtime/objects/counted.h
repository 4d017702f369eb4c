/* Retaining an object that was found on a list which holds no reference to it. */
#ifndef GPUMEM_OBJECTS_COUNTED_H
#define GPUMEM_OBJECTS_COUNTED_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

static inline bool count_up_unless_zero(atomic_size_t *count)
{
    size_t seen = atomic_load(count);
    while (seen && !atomic_compare_exchange_weak(count, &seen, seen + 1))
        continue;
    return seen;
}

#endif
