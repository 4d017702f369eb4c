/* What of its free memory a lane keeps when other lanes ask. */
#include "lane/lane.h"

uint64_t lane_kept_bytes(const lane *lane)
{
    if (lane_is(lane, SLOW_CLOSED))
        return 0;
    return lane->owner.purpose == FOR_PERSISTENT ? KEPT_PERSISTENT : KEPT_BY_A_LANE;
}

bool lane_keeps_memory(const lane *lane)
{
    return lane->owner.bare && !lane->owner.bare->is_orphaned &&
           !lane_is(lane, SLOW_DEFERS | SLOW_CLOSED) &&
           timelines_unsignalled_device(lane->setup->timelines);
}

/* A closed lane without handles is worth a visit too, which frees it. */
bool lane_has_surplus(const lane *lane)
{
    bool has_holes = false;
    FOR_EACH_BAND(band)
    has_holes |=
        index_bytes(&lane->parked[band]) || index_bytes(&lane->free[band]) > lane_kept_bytes(lane);
    return !lane->owner.arena_end &&
           (!pending_is_empty(&lane->pending) || (has_holes && !lane_keeps_memory(lane)) ||
            (lane_is(lane, SLOW_CLOSED) && !lane_has_handles(lane)));
}
