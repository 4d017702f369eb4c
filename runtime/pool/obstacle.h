/* What graph capture forbids on a timeline. The caller holds a handle of the stream, or the
 * timeline's signal_lock. */
#ifndef GPUMEM_POOL_OBSTACLE_H
#define GPUMEM_POOL_OBSTACLE_H

#include "pool/timeline.h"

/* Why a timeline cannot be signalled now. */
typedef enum obstacle {
    NO_OBSTACLE,
    IN_ARENA,
    CAPTURING,
    GLOBAL_DURING_CAPTURE,
    DEVICE_DURING_CAPTURE,
    MAY_BE_DESTROYED
} obstacle;

obstacle obstacle_find(timeline *timeline);

/* BAD_STATE with the cure, if there is an obstacle. */
gpumem_status obstacle_fail(obstacle obstacle);

/* The plugin's is_capturing and is_global, which are 0 where it has none. */
int timeline_capture_state(timeline *timeline);
bool timeline_is_global(timeline *timeline);

/* Fails if the stream captures and is not frozen. */
gpumem_status timeline_check_capture(timeline *timeline);

/* Fails if work on the stream would invalidate another stream's capture. */
gpumem_status timeline_check_harmless(timeline *timeline);

/* Fails if it is frozen or captures, for a caller that is about to wait on the host. */
gpumem_status timeline_check_running(timeline *timeline);

#endif
