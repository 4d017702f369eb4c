/* Arenas, for the calls that allocate on a stream or use a buffer there. */
#ifndef GPUMEM_OBJECTS_ARENA_H
#define GPUMEM_OBJECTS_ARENA_H

#include "objects/stream.h"
#include "pool/annex.h"

#include <gpumem/arena.h>

member *arena_hold_entered(gpumem_stream *stream);

/* The member that the stream allocates from now: its own, or its annex in an arena, which then
 * lasts until the matching arena_drop. Neither holds a lock. */
static inline member *arena_hold(gpumem_stream *stream)
{
    return UNLIKELY(timeline_is_frozen(stream_timeline(stream))) ? arena_hold_entered(stream)
                                                                 : &stream->member;
}

/* Gives the stream's annex in that arena, which it need not be in, until the matching arena_drop.
 * The caller holds the arena, and no lock. */
gpumem_status arena_hold_annex(gpumem_arena *arena, gpumem_stream *stream, member **out);

static inline void arena_drop(member *held)
{
    if (UNLIKELY(held->origin))
        gpumem_arena_release(annex_arena(held));
}

#endif
