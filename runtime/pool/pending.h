/* Finding out about the work that released memory waits for.
 *
 * The driver cannot be called under a lane's lock, so this takes two steps: note on each timeline
 * the value that is wanted, then probe or wait for all of them. Everything here holds the manager's
 * lock and no lane's. */
#ifndef GPUMEM_POOL_PENDING_H
#define GPUMEM_POOL_PENDING_H

#include "pool/manager.h"

/* Wants what a queue's buffers wait for on other streams and, if `home_too`, on the lane's own.
 * False if the queue is empty. */
bool pending_want_queue(lane *lane, const range_queue *queue, bool home_too);

/* Wants everything that keeps released memory of this pool from going back to the driver. */
void pending_want_pool(pool *pool);

/* Drops what earlier calls wanted. */
void pending_forget(manager *manager);

/* Signals and polls what is wanted. */
void pending_probe(manager *manager);

/* Waits for all that is wanted. The lock is released meanwhile. */
gpumem_status pending_wait(manager *manager);

/* A number that changes whenever some work is found to have completed. */
uint64_t pending_progress(const manager *manager);

/* How many timelines the pool's released memory is still known to wait for. Sets what is wanted. */
size_t pending_count(pool *pool);

/* Waits for one timeline, unless a capture forbids that. The lock is released meanwhile. */
gpumem_status pending_wait_for(manager *manager, timeline *timeline, uint64_t value,
                               uint64_t timeout_ns);

/* If released memory of the pool is behind work, waits until some of that work has completed, and
 * sets `waited`. After `deadline_ns` it waits only for the work of `own`. The lock is released
 * meanwhile. */
gpumem_status pending_wait_for_some(pool *pool, const member *own, uint64_t deadline_ns,
                                    bool *waited);

/* A member whose work that call could still wait for, or NULL. */
member *pending_first(manager *manager);

/* The latest tag among a lane's holes. */
uint64_t pending_latest_hole(lane *lane);

#endif
