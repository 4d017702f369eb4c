/* Serving a request that no hole fits from several holes, through a view. Both calls hold the
 * manager's lock and no lane's, and leave *out NULL if they cannot serve the request. */
#ifndef GPUMEM_POOL_STITCH_H
#define GPUMEM_POOL_STITCH_H

#include "pool/manager.h"

/* Through a view that exists already. */
gpumem_status stitch_reuse(lane *lane, const request *request, range **out);

/* Through a new view. `lacking` receives the bytes of free pages that it would take besides.
 * UNSUPPORTED means that there is no address range for a view. */
gpumem_status stitch_build(lane *lane, const request *request, uint64_t *lacking, range **out);

#endif
