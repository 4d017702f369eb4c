/* Giving memory back to the driver. */
#ifndef GPUMEM_POOL_TRIM_H
#define GPUMEM_POOL_TRIM_H

#include "pool/manager.h"

/* Gives back the free memory whose work has completed. Holds the manager's lock, and releases it
 * while the driver works. */
void trim_completed(pool *pool);

/* Waits for pending releases, then gives back all free memory of every pool. Holds no lock. */
gpumem_status trim_everything(manager *manager);

/* Gives back all memory of a device that is closing. Holds the manager's lock. */
void trim_abandon(pool *pool);

#endif
