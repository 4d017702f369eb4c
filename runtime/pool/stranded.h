/* Released memory that nobody can have until the host has waited for the whole device. */
#ifndef GPUMEM_POOL_STRANDED_H
#define GPUMEM_POOL_STRANDED_H

#include "pool/manager.h"

/* Where the device timeline cannot be signalled, nothing tells when the work of a destroyed bare
 * stream is over, or a use "anywhere". A program that goes on making such memory would fill the
 * device, so this waits once the taker's pool has much of it. Holds the manager's lock, and
 * releases it meanwhile. */
gpumem_status stranded_limit(lane *taker);

#endif
