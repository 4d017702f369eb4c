/* The slow path: finding memory for a request that its lane cannot serve. */
#ifndef GPUMEM_POOL_MISS_H
#define GPUMEM_POOL_MISS_H

#include "pool/manager.h"

/* Holds no lock. A failure's message gives only the cause, for the caller to build on. */
gpumem_status miss_serve(lane *lane, const request *request, range **out);

#endif
