/* Remembers that a device was lost, so that every later call can say why. */
#ifndef GPUMEM_POOL_HEALTH_H
#define GPUMEM_POOL_HEALTH_H

#include <gpumem/status.h>

#include <stdatomic.h>
#include <stdbool.h>

typedef struct health {
    atomic_bool lost;
    atomic_bool cause_claimed;
    char cause[256]; /* written once, before `lost` */
} health;

static inline bool health_is_lost(health *health)
{
    return atomic_load_explicit(&health->lost, memory_order_acquire);
}

/* Fails if the device was lost. */
gpumem_status health_check(health *health);

/* Passes on what a plugin returned, and takes note of a loss. */
gpumem_status health_note(health *health, gpumem_status status);

#endif
