/* Arenas: the memory that a captured graph points into.
 *
 * A stream that captures outside an arena gets one that ends with the graph. An arena of your own
 * also lets a capture hold writes, waits and buffers from before it, and lets graphs share memory.
 *
 * Enter each stream of a capture, forked ones too, before the capture begins, and leave after it
 * has ended. While a stream is in an arena:
 *  - All that it allocates comes from the arena, the staging behind its writes too. Those addresses
 *    stay valid, and serve nobody outside the arena, until the arena is released. Storage that is
 *    released meanwhile is reused within it, by the same stream.
 *  - The memory of other buffers is kept until then as well, if the stream uses them in a transfer
 *    or through gpumem_buffer_use, or if it is their home and they are released.
 *  - No thread signals or queries it, nor signals the driver's legacy stream. What the host would
 *    have to wait for there, as in a sync or a read, is BAD_STATE.
 *  - Its waits for another stream of the arena become edges of the graph, and take in all that the
 *    other has queued by then. For a stream outside the arena, the host waits instead.
 *
 * Launch a graph behind the work that its streams had queued before the capture. Graphs that share
 * an arena share their temporaries: launch them one at a time, and expect an earlier one to
 * overwrite the results of a later one. */
#ifndef GPUMEM_ARENA_H
#define GPUMEM_ARENA_H

#include <gpumem/status.h>

GPUMEM_API gpumem_status gpumem_arena_create(gpumem_device *device, gpumem_arena **out);
GPUMEM_API gpumem_arena *gpumem_arena_retain(gpumem_arena *arena);

/* The stream may be capturing already. It is retained until it leaves, and can be in one arena at a
 * time: entering again is BAD_STATE. */
GPUMEM_API gpumem_status gpumem_arena_enter(gpumem_arena *arena, gpumem_stream *stream);

/* BAD_STATE if the stream is not in this arena. */
GPUMEM_API gpumem_status gpumem_arena_leave(gpumem_arena *arena, gpumem_stream *stream);

/* Make the last release after the last launch of its graphs has finished. Streams that are still in
 * the arena leave it, and its buffers that are still live become ordinary ones. */
GPUMEM_API void gpumem_arena_release(gpumem_arena *arena);

#endif
