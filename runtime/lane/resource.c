/* The warm paths of buffers that own resources. */
#include "lane/resource.h"

#include "lane/release.h"

range *lane_take_for_resource(lane *lane, resource *owned)
{
    ASSERT_HELD(RANK_LANE);
    const gpumem_resource *needs = &owned->native;
    uint64_t extent = round_up(needs->extent, lane->alignment);
    free_index *index = &lane->free[BAND_LARGE];
    lane_drain_if_due(lane);
    uint64_t mask = needs->alignment - 1;
    range *hole = index_find(index, extent, WARM_LOOKS);
    if (hole && (-hole->address & mask) > hole->size - extent)
        hole = index_find(index, extent + needs->alignment - lane->alignment, WARM_LOOKS);
    uint64_t lead = hole ? -hole->address & mask : 0;
    /* Cutting takes one record, or two from the middle of a hole; the extras and a use take two. */
    if (UNLIKELY(!hole || lane_is(lane, SLOW_TO_ALLOCATE & ~SLOW_FOLLOWS) ||
                 lane->live_bytes + needs->size > lane->ceiling ||
                 !records_have(lane_records(lane), lead ? 4 : 3)))
        return NULL;
    lane_count_allocation(lane, needs->size, extent);
    range *buffer = lead ? index_carve(index, hole, hole->address + lead, extent)
                         : index_take_front(index, hole, extent);
    lane_make_buffer(lane, buffer, RANGE_LIVE, needs->size);
    lane_give_resource(buffer, owned);
    if (lane->owner.submissions)
        extras_add_own_use(lane_records(lane), buffer, lane->owner.submissions);
    return buffer;
}

void lane_give_resource(range *buffer, resource *owned)
{
    ASSERT_HELD(RANK_LANE);
    extras *extras = extras_of(lane_records(buffer->lane), buffer);
    extras->resource = owned;
    extras->has_resource = owned;
}

bool lane_put_resource(lane *lane, range *buffer)
{
    ASSERT_HELD(RANK_LANE);
    extras *extras = buffer->extras;
    if (!extras->has_resource || extras->maps || extras->marks ||
        lane_is(lane, (SLOW_TO_RELEASE & ~SLOW_DEFERS) | NEEDS_ATTENDING))
        return false;
    for (use *each = extras->uses; each; each = each->next) {
        if (timeline_needs_attending(each->timeline))
            return false;
        each->value = timeline_now(each->timeline);
    }
    extras->released = true;
    lane_defer(lane, buffer);
    return true;
}
