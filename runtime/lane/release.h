/* Releases that the warm path leaves alone, and what they wait for. */
#ifndef GPUMEM_LANE_RELEASE_H
#define GPUMEM_LANE_RELEASE_H

#include "lane/lane.h"

/* Whether a live buffer of this memory notes `is_exposed`. All others are made for the device's
 * work, and always count as in use. */
static inline bool tracks_exposure(const memory_limits *limits)
{
    return (limits->kind == GPUMEM_KIND_STAGING || limits->kind == GPUMEM_KIND_PINNED) &&
           !limits->holds_resources;
}

/* Whether the buffer has a block to itself, which no pool recycles. */
static inline bool buffer_is_unpooled(const range *buffer)
{
    return buffer->state == RANGE_COMPOSITE && !buffer->extras->pieces;
}

/* Records that `user` has work on the buffer, with the lock held. `arena_end` is that of the user's
 * arena, or NULL. *out is the record, or stays NULL for the lane's own timeline. */
gpumem_status lane_note_use(range *root, timeline *user, timeline *arena_end, use **out);

/* Whether its release may signal at once, and so call the driver. That is for memory which somebody
 * waits for, or which would be dear to replace: work that is queued later should not hold it up. */
bool lane_release_may_signal(const range *buffer);

/* Counts released bytes that wait for a signal. True once they add up, and the caller then makes
 * that signal. It takes the lock. */
bool lane_owes_signal(lane *lane, uint64_t released, uint64_t least_due);

/* Whether the buffer is memory that was allocated in a capture outside an arena. */
bool lane_is_graphs_memory(const range *buffer);

/* These take the lock. The bytes are those of live and of pending buffers. */
bool lane_has_had_release(lane *lane);
uint64_t lane_bytes_in_use(lane *lane);

/* Makes the pending buffer at `address` wait for what `user` has queued too, unless that is NULL.
 * If there is no such buffer this is NOT_FOUND, without a message. It takes the lock. */
gpumem_status lane_release_again(lane *lane, uint64_t address, timeline *user);

/* Begins the release of a handle whose last reference is gone: notes the values at which its work
 * ends. It returns what lane_end_buffer takes as `arena_end`. The caller holds no lock. */
timeline *lane_stamp(range *buffer);

/* Ends the release, with the lock held. A buffer that is unpooled goes to that set, whose owner's
 * lock the caller holds too. True if the lane held the device and this was its last handle. */
bool lane_end_buffer(lane *lane, range *buffer, timeline *arena_end, pending *unpooled);

/* Makes a pending release of a plain range in a lane that defers. The lock is held. */
void lane_defer(lane *lane, range *buffer);

/* The quick release of a small uniform, with the lock held. False leaves it to the two above. */
bool lane_put_uniform(lane *lane, range *buffer);

/* Turns a released buffer's memory into holes, and frees its records. The lock is held. */
void lane_recycle(lane *lane, range *buffer, uint64_t ready_at);

/* Recycles pending releases that are known to be ready; see pending_take_ready. The lock
 * is held. */
void lane_drain(lane *lane, bool thorough);

/* The same if the oldest release is ready, which costs the warm path little to find out. */
static inline void lane_drain_if_due(lane *lane)
{
    const range *oldest = pending_oldest(&lane->pending);
    if (oldest && !pending_awaited(&lane->pending, oldest))
        lane_drain(lane, false);
}

/* Asks the driver about the lane's pending releases, and drains them. False if it has none. It
 * takes the lock. */
bool lane_settle(lane *lane, bool thorough);

/* When the last of a host-visible lane's releases was stamped as ready. It takes the lock. */
uint64_t lane_latest_release(lane *lane);

/* Adds all that the lane's holes and pending releases wait for. It takes the lock. */
void lane_list_waits(lane *lane, waits *waits);

#endif
