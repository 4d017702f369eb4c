/* Released buffers that nobody may have until some work has completed.
 *
 * They are sorted into a queue for each timeline that they wait for. Values rise along a queue, so
 * its first buffer tells whether any is ready, however many there are. A buffer that waits for
 * several timelines moves from one queue to the next. Whoever owns the set guards it. */
#ifndef GPUMEM_LANE_PENDING_H
#define GPUMEM_LANE_PENDING_H

#include "lane/extras.h"
#include "sync/waits.h"

typedef struct pending {
    list queues;
    /* Buffers that the host had no memory to sort, or to record an arena's use of. They stay while
     * the device has any arena. */
    range *unsorted;
    /* If not NULL, a buffer waits until this has reached its `ready_at`, besides for its uses. */
    timeline *own;
    uint64_t latest;
    uint64_t bytes; /* the sum of the buffers' sizes */
    record_cache *records;
    timeline_set *timelines;
} pending;

void pending_init(pending *pending, timeline *own, record_cache *records, timeline_set *timelines);

static inline bool pending_is_empty(const pending *pending)
{
    return pending->queues.next == &pending->queues && !pending->unsorted;
}

/* A timeline that the buffer is not known to be done with, or NULL. Its uses come first: they
 * mostly end after its own stream's work, so it then passes through one queue and not two. */
static inline timeline *pending_awaited(const pending *pending, const range *buffer)
{
    for (const use *each = uses_of(buffer); each; each = each->next)
        if (!use_is_over(each))
            return each->timeline;
    return pending->own && !timeline_reached(pending->own, buffer->ready_at) ? pending->own : NULL;
}

/* The buffer at that address, or NULL. This looks at every buffer. */
range *pending_find(pending *pending, uint64_t address);

/* No buffer in it has a later `ready_at` than this. */
static inline uint64_t pending_latest(const pending *pending)
{
    return pending_is_empty(pending) ? 0 : pending->latest;
}

/* Adds a released buffer, unless it is known to wait for nothing. False if it was not added. */
bool pending_add(pending *pending, range *buffer);

/* Adds it in any case: to the queue of `otherwise` if it waits for nothing. */
void pending_add_always(pending *pending, range *buffer, timeline *otherwise);
void pending_add_unsorted(pending *pending, range *buffer);

/* The first buffer of the first queue, or NULL. */
const range *pending_oldest(const pending *pending);

/* Adds to `waits` what the buffers wait for. Unless `thorough`, this and the next look only at the
 * ends of a few queues, and another time at others. */
void pending_list_waits(pending *pending, bool thorough, waits *waits);

/* Removes the buffers that are known to wait for nothing, and returns them chained. A device that
 * is closing has waited for all that it can. */
range *pending_take_ready(pending *pending, bool thorough);

/* Removes all buffers but the unsorted ones, and returns them chained. */
range *pending_take_all(pending *pending);

#ifdef GPUMEM_ASSERTIONS
void pending_validate(pending *pending);
#endif

#endif
