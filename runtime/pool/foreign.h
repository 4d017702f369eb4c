/* Memory that no pool recycles: dedicated blocks and imports. */
#ifndef GPUMEM_POOL_FOREIGN_H
#define GPUMEM_POOL_FOREIGN_H

#include "pool/manager.h"

/* Holds the manager's lock, and releases it while the driver works. */
gpumem_status foreign_dedicate(lane *lane, const request *request, range **out);

/* Whether a collection would free something of this pool's. Holds the manager's lock. */
bool foreign_any_finished(pool *pool);

/* The rest hold no lock. */

gpumem_status foreign_import(lane *lane, uint64_t handle, uint64_t offset, uint64_t size,
                             void (*release)(void *), void *context, range **out);

typedef enum collection {
    COLLECT_IF_CHEAP, /* not if many were pending last time and few have come since */
    /* For a wait with a timeout. A driver may wait for the device as it frees or maps, so this
     * leaves dedicated blocks alone, and does nothing while another thread has the manager's lock.
     */
    COLLECT_IMPORTS,
    COLLECT_READY,
    COLLECT_THOROUGHLY /* also waits for the blocks that other threads are freeing */
} collection;

/* Frees the released ones whose work is over, and runs the callbacks that are due. It never waits
 * for a callback that another thread runs. */
void foreign_collect(manager *manager, collection how);

/* A thread that allocates with a lock held does so between these two, and runs none of the
 * application's callbacks meanwhile. The second runs those that are due, and is false if none was.
 */
void foreign_postpone_callbacks(void);
bool foreign_resume_callbacks(manager *manager);

bool foreign_callbacks_are_postponed(void);

#endif
