/* The staging buffers that a pipelined transfer goes through, and the bound on them. */
#include "transfer/bounce.h"

#include "pool/miss.h"
#include "report/explain.h"

#define SMALLEST_PIECE (512 * KIB)
#define LARGEST_PIECE (8 * MIB)
#define SMALLEST_PIECE_AT_THE_LIMIT (4 * KIB)
#define PIECES_OF_ALL_TRANSFERS (24 * MIB)
#define IN_FLIGHT_A_STREAM (32 * MIB)
#define IN_FLIGHT_A_DEVICE (96 * MIB)
/* Blocks of one size take any piece, so a mix of sizes leaves none idle. */
#define BLOCK_FOR_PIECES (16 * MIB)

enum {
    PIECES_A_TRANSFER = 4 /* at least, so that the copying and the bus overlap */
};

static uint64_t piece_size(const gpumem_stream *stream, const pool *pool, uint64_t total)
{
    uint64_t share = PIECES_OF_ALL_TRANSFERS / most(atomic_load(&stream->device->pipelines), 1);
    uint64_t size = clamp(least(total / PIECES_A_TRANSFER, share), SMALLEST_PIECE, LARGEST_PIECE);
    return (uint64_t)1 << top_bit(least(size, pool->largest_allocation));
}

typedef struct room {
    uint64_t in_flight; /* on all streams */
    uint64_t limit;
} room;

static room room_in(pool *pool)
{
    pthread_mutex_lock(&pool->manager->lock);
    pool_sample(pool);
    room room = {pool->deferred_bytes, excess(pool_limit(pool), pool->padded_bytes)};
    pthread_mutex_unlock(&pool->manager->lock);
    return room;
}

/* The value to wait for before the pool may grow, or 0. A stream waits only for itself. */
static uint64_t value_to_await(lane *lane, room room, uint64_t size)
{
    spin_acquire(&lane->lock);
    uint64_t oldest = lane->deferred.first ? lane->deferred.first->tag : 0;
    bool crowded = lane->deferred_bytes + size > IN_FLIGHT_A_STREAM ||
                   room.in_flight + size > least(IN_FLIGHT_A_DEVICE, room.limit);
    spin_release(&lane->lock);
    return crowded && !timeline_reached(lane->timeline, oldest) ? oldest : 0;
}

/* An exclusive heap reuses a block only for about its own size. */
static request request_for(const lane *lane, uint64_t size)
{
    if (!lane->splits && size > 1)
        size = least((uint64_t)2 << top_bit(size - 1), lane->pool->largest_allocation);
    return (request){.size = size,
                     .extent = round_up(size, lane->alignment),
                     .alignment = lane->alignment,
                     .least_block = size >= SMALLEST_PIECE ? BLOCK_FOR_PIECES : 0,
                     .ample = IN_FLIGHT_A_DEVICE};
}

gpumem_status bounce_take(gpumem_stream *stream, uint64_t total, uint64_t left, range **out)
{
    lane *lane = &stream->member.lanes[GPUMEM_KIND_STAGING];
    uint64_t size = least(piece_size(stream, lane->pool, total), left);
    for (;;) {
        request request = request_for(lane, size);
        gpumem_status status = lane_take(lane, &request, WARM_LOOKS, out);
        if (status || *out)
            return status;

        room room = room_in(lane->pool);
        if (size > most(room.limit / 2, SMALLEST_PIECE_AT_THE_LIMIT)) {
            size = (uint64_t)1 << top_bit(size - 1);
            continue;
        }
        uint64_t value = value_to_await(lane, room, size);
        if (value) {
            if ((status = timeline_wait(lane->timeline, value, GPUMEM_FOREVER)))
                return status;
            continue;
        }
        if (room.in_flight >= IN_FLIGHT_A_DEVICE && size > SMALLEST_PIECE) {
            size = SMALLEST_PIECE;
            continue;
        }
        status = miss_serve(lane, &request, out);
        if (!is_lack_of_room(status) || size <= SMALLEST_PIECE_AT_THE_LIMIT) {
            if (status)
                explain_failed_allocation(lane->pool, size, status);
            return status;
        }
        size = most(size / 8, SMALLEST_PIECE_AT_THE_LIMIT);
    }
}
