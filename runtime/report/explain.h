/* The message for an allocation that failed. */
#ifndef GPUMEM_REPORT_EXPLAIN_H
#define GPUMEM_REPORT_EXPLAIN_H

#include "pool/manager.h"

/* Extends the thread's message, which has the cause, with what was asked, what the pool holds, who
 * holds most and what to try. Holds no lock. */
void explain_failed_allocation(pool *pool, uint64_t size, gpumem_status status);

#endif
