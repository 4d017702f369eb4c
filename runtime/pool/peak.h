/* A pool's live peak over all of its streams, though the warm path shares no counter.
 *
 * Each lane has a ceiling, and the ceilings add up to less than 1% more than the peak. So while the
 * lanes stay below theirs, the peak cannot be wrong by more than that. An allocation that passes
 * its lane's ceiling leaves the warm path, adds up the live bytes, and shares the room out anew.
 *
 * Only lanes that have changed or have room need a look, and those are on a list. */
#ifndef GPUMEM_POOL_PEAK_H
#define GPUMEM_POOL_PEAK_H

#include "pool/record.h"

#include <pthread.h>

typedef struct peak {
    pthread_mutex_t lock; /* comes after the manager's and before lanes' */
    _Atomic uint64_t bytes;
    uint64_t counted; /* the sum of the lanes' */
    lane *_Atomic listed;
} peak;

/* A lane's part in it. A lane that is not listed has `counted` live bytes, and that for its
 * ceiling.
 */
typedef struct peak_share {
    lane *next;
    uint64_t counted;
    uint64_t calls; /* when it was counted */
} peak_share;

/* Holds the lane's lock. */
void peak_list(lane *lane);

/* The rest hold no lane's lock. */

/* Follows each allocation that was made off the warm path. */
void peak_settle(lane *lane);

/* Starts again from the bytes that are live now. */
void peak_reset(peak *peak);

/* The lane has no buffers, and is about to be freed. */
void peak_forget(lane *lane);

#endif
