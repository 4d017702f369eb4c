/* What a pool holds, in the public API's terms. Nothing here holds a lock on entry. */
#ifndef GPUMEM_POOL_SNAPSHOT_H
#define GPUMEM_POOL_SNAPSHOT_H

#include "pool/manager.h"

#include <gpumem/accounting.h>

void snapshot_stats(pool *pool, gpumem_stats *out);
void snapshot_info(pool *pool, gpumem_pool_info *out);

/* Copies the pool's state at one instant, then shows it to the visitor with no lock held. */
gpumem_status snapshot_visit(pool *pool, const gpumem_visitor *visitor);

#endif
