/* The paged heap. Pages stay mapped in a home range, where best fit packs them; when free memory is
 * too scattered for a request, a view puts it together instead of the heap growing. Everything here
 * holds the manager's lock and no lane's. */
#ifndef GPUMEM_POOL_PAGED_H
#define GPUMEM_POOL_PAGED_H

#include "pool/manager.h"

/* Serves a request that no hole fits, or leaves *out NULL after adding memory to the lane so that
 * the caller tries again. UNSUPPORTED leaves it to a plain block. */
gpumem_status paged_serve(lane *lane, const request *request, range **out);

/* Destroys the pages that lie whole in the common lane, and the views and homes that are idle. */
void paged_release_common(pool *pool);

/* The device is closing. */
void paged_abandon(pool *pool);

#endif
