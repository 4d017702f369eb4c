/* Giving memory back to the driver. */
#ifndef GPUMEM_POOL_TRIM_H
#define GPUMEM_POOL_TRIM_H

#include "pool/manager.h"

/* Which of the lanes that keep their memory, as lane_keeps_memory says, a trim takes it from. */
typedef struct trim_reach {
    enum {
        TRIM_ALL_CACHES,
        TRIM_CLIENTS_CACHES,
        TRIM_NO_CACHE
    } caches;
    uint64_t client;
} trim_reach;

#define TRIM_FULLY ((trim_reach){TRIM_ALL_CACHES, 0})

static inline bool trim_spares(trim_reach reach, const lane *cache)
{
    return reach.caches == TRIM_NO_CACHE ||
           (reach.caches == TRIM_CLIENTS_CACHES && cache->member->client != reach.client);
}

/* Gives back the free memory whose work has completed. Holds the manager's lock, and releases it
 * while the driver works. */
void trim_completed(pool *pool, trim_reach reach);

/* Waits for pending releases, then gives back all free memory of every pool. Holds no lock. */
gpumem_status trim_everything(manager *manager, trim_reach reach);

/* Gives back all memory of a device that is closing. Holds the manager's lock. */
void trim_abandon(pool *pool);

#endif
