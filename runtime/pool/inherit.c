/* Passing storage from the graphs of a bare stream that are gone to the stream's later ones.
 *
 * A graph's lane has what it inherits parked, and takes from there only what it needs. The graph
 * names none of the rest, so a later graph, a trim or the pool's limit may still have that. */
#include "pool/internal.h"

static bool is_graphs_storage(const lane *lane)
{
    const lane_owner *owner = owner_of(lane);
    return owner->is_for_graphs && owner->timeline == timelines_device(setup_of(lane)->timelines);
}

/* It goes by the handle, since a program may make a new stream for each graph. */
bool inherit_passes_to(const lane *from, const bare_identity *heir)
{
    const bare_identity *bare = owner_of(from)->bare;
    return heir && is_graphs_storage(from) && bare->slot == heir->slot &&
           bare->client == heir->client;
}

static bool move_holes(free_index *from, free_index *to, size_t looks)
{
    move all = {.ready_by = UINT64_MAX, .new_ready_at = KEEP_READY_AT, .looks = looks};
    return from != to && lane_move_holes(from, to, all).moved;
}

static void park(lane *from, lane *to, bool is_gone)
{
    lane_figures figures = lane_look(from);
    if (figures.is_empty)
        return;
    HOLD_LOCK(&pool_of(to)->lock);
    FOR_EACH_BAND(band)
    {
        if (figures.parked_bytes[band])
            move_holes(lane_parked(from, band), lane_parked(to, band), SIZE_MAX);
        if (is_gone && figures.free_bytes[band])
            move_holes(lane_index(from, band), lane_parked(to, band), SIZE_MAX);
    }
    lane_note_change(lane_lock(from));
    lane_unlock(from);
}

/* What is in use now cannot be parked later, so the next graph would keep it for life. */
bool inherit_arena(gpumem_arena *arena)
{
    uint64_t in_use = 0;
    FOR_EACH (pool_lane, each, &arena->lanes, of_arena) {
        lane_settle(&each->lane, false);
        in_use += lane_bytes_in_use(&each->lane);
    }
    if (in_use > MOST_INHERITED_IN_USE)
        return false;
    FOR_EACH (pool_lane, each, &arena->lanes, of_arena)
        park(&each->lane, &each->lane, true);
    return true;
}

void inherit_from(lane *heir, gpumem_arena *arena, bool is_gone)
{
    FOR_EACH (pool_lane, each, &arena->lanes, of_arena) {
        lane *from = &each->lane;
        if (from == heir || pool_of(from) != pool_of(heir) ||
            !inherit_passes_to(from, owner_of(heir)->bare))
            continue;
        if (is_gone)
            lane_settle(from, false);
        park(from, heir, is_gone);
    }
}

/* Where no hole is large enough, the largest may join the lane's own, or make up a view. */
gpumem_status inherit_take(miss *miss)
{
    lane *lane = &miss->taker->lane;
    const request *request = &miss->request;
    band band = request_band(lane, request);
    uint64_t span = request_span(lane, request);
    size_t looks = request_looks(request);
    if (lane_take_one(lane_index(lane, band), lane_parked(lane, band), span,
                      round_up(most(span, LEAST_TAKEN), miss->pool->facts.limits->alignment),
                      SIZE_MAX))
        return lane_take(lane, request, looks, miss->out);
    gpumem_status status = GPUMEM_OK;
    while (!status && !*miss->out && miss->pool->setup.splits &&
           (miss->pool->facts.heap != HEAP_PAGED ||
            lane_look(lane).free_bytes[band] < 2 * request->extent) &&
           move_holes(lane_parked(lane, band), lane_index(lane, band), 1))
        status = lane_take(lane, request, looks, miss->out);
    return status;
}
