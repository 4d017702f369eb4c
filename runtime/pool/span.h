/* Spans: runs of a block's ranges that belong to one shelf.
 *
 * Each span lies between a head and a tail of its own, so the warm path merges neighbours without
 * ever touching another stream's records. Spans of one shelf that meet become one. Everything here
 * holds the manager's lock and the locks of the shelves that it changes, and takes cells that
 * span_prepare has ensured. */
#ifndef GPUMEM_POOL_SPAN_H
#define GPUMEM_POOL_SPAN_H

#include "pool/manager.h"

/* Ensures the cells for that many of the calls below. False if the host is out of memory. */
bool span_prepare(pool *pool, size_t calls);

/* Gives a new block its first range: one gap. */
range *span_open_block(pool *pool, block *opened);

/* Turns the front of a gap into a hole on a shelf. */
void span_fill(pool *pool, range *gap, uint64_t size, shelf *to);

/* Moves a range that is not a hole from a span of `from` to a span of `to`. */
void span_move(pool *pool, range *moved, shelf *from, shelf *to);

/* Turns a range that is not a hole into a gap. */
void span_vacate(pool *pool, range *vacated, shelf *from);

/* Whether a range is all that its block has. */
static inline bool span_is_whole_block(const range *listed)
{
    return listed->previous->state == RANGE_HEAD && !listed->previous->previous &&
           listed->next->state == RANGE_TAIL && !listed->next->next;
}

/* Frees the one gap that a block without memory has. */
void span_close_block(pool *pool, block *closed);

#endif
