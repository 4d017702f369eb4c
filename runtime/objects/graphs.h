/* The arenas that gpumem opens by itself, for graphs that are captured outside one. Each lasts
 * until the driver says that its graph can no longer be launched. Nothing here holds a lock. */
#ifndef GPUMEM_OBJECTS_GRAPHS_H
#define GPUMEM_OBJECTS_GRAPHS_H

#include "objects/stream.h"
#include "pool/trim.h"

/* As arena_hold_annex, in the arena of the graph that the stream is capturing. `native` is its
 * handle.
 */
gpumem_status graphs_hold_annex(gpumem_stream *stream, void *native, member **out);

/* Releases the arenas of the graphs that are gone. False if there was none.
 *
 * Another graph may name memory that was freed into such an arena, such as a library's workspace.
 * So on a bare stream the arena counts as part of the stream's cache, and serves its next capture.
 */
bool graphs_collect(gpumem_device *device, trim_reach reach);

/* The device has no users left, so no later call would collect. */
void graphs_outlive_users(gpumem_device *device);

#endif
