/* The staging buffers that a pipelined transfer goes through, and the bound on them. */
#ifndef GPUMEM_TRANSFER_BOUNCE_H
#define GPUMEM_TRANSFER_BOUNCE_H

#include "objects/stream.h"

/* A buffer for the next piece of a transfer of `total` bytes that has `left` to go. It may hold
 * more or less than is left. If the stream has much in flight already, this waits for some of it,
 * or if the piece is `optional` leaves *out NULL. Holds no lock. */
gpumem_status bounce_take(gpumem_stream *stream, uint64_t total, uint64_t left, bool optional,
                          range **out);

/* The smallest piece that a transfer with `left` bytes to go makes do with. */
uint64_t bounce_least(lane *lane, uint64_t left);

/* Changes whenever staging is taken or released. */
uint64_t bounce_progress(gpumem_device *device);

#endif
