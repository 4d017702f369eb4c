/* The chunked and exclusive heaps, which are made of plain driver blocks. Everything here holds the
 * manager's lock, and releases it while the driver works. */
#ifndef GPUMEM_POOL_PLAIN_H
#define GPUMEM_POOL_PLAIN_H

#include "pool/manager.h"

/* Gives the lane a new block that the request fits. */
gpumem_status plain_grow(lane *lane, const request *request);

/* Frees the blocks that lie whole in the common lane. */
void plain_release_common(pool *pool);

/* Whether the pool holds as much beyond its live buffers as the request should make it hold. It
 * then takes from busy lanes before it grows, and grows by no more than the request. */
bool pool_has_ample(const pool *pool, const request *request);

#endif
