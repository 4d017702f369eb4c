/* Remembers that a device was lost, so that every later call can say why. */
#include "pool/health.h"

#include "base/error.h"

#include <stdio.h>

gpumem_status health_check(health *health)
{
    if (!health_is_lost(health))
        return GPUMEM_OK;
    return FAIL(GPUMEM_ERROR_DEVICE_LOST,
                "the device was lost earlier (%s); release what you hold of it", health->cause);
}

gpumem_status health_note(health *health, gpumem_status status)
{
    if (status == GPUMEM_ERROR_DEVICE_LOST && !atomic_exchange(&health->cause_claimed, true)) {
        (void)snprintf(health->cause, sizeof health->cause, "%s", gpumem_last_error());
        atomic_store(&health->lost, true);
    }
    return status;
}
