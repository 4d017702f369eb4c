/* The staging buffers that a pipelined transfer goes through, and the bound on them. */
#include "transfer/bounce.h"

#include "objects/allocate.h"
#include "pool/miss.h"
#include "report/explain.h"

#define SMALLEST_PIECE (512 * KIB)
#define LARGEST_PIECE (8 * MIB)
#define SMALLEST_PIECE_AT_THE_LIMIT (4 * KIB)
#define PIECES_OF_ALL_TRANSFERS (16 * MIB)
/* The bus slows to half on lines that a core still caches, so a piece must not come round again
 * before the copying threads have been through more than their caches hold. */
#define IN_FLIGHT_A_STREAM (64 * MIB)
#define IN_FLIGHT_A_DEVICE (128 * MIB)
#define AMPLE_RESERVE (80 * MIB)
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
    room room = {pool->piece_bytes, excess(pool_limit(pool), pool->padded_bytes)};
    pthread_mutex_unlock(&pool->manager->lock);
    return room;
}

uint64_t bounce_progress(gpumem_device *device)
{
    pool *pool = &device->manager.pools[GPUMEM_KIND_STAGING];
    pthread_mutex_lock(&device->manager.lock);
    pool_sample(pool);
    uint64_t calls = pool->calls;
    pthread_mutex_unlock(&device->manager.lock);
    return calls;
}

static bool is_crowded(lane *lane, room room, uint64_t size)
{
    spin_acquire(&lane->lock);
    uint64_t own = lane->piece_bytes;
    spin_release(&lane->lock);
    return own + size > IN_FLIGHT_A_STREAM ||
           room.in_flight + size > least(IN_FLIGHT_A_DEVICE, room.limit);
}

/* The value at which the stream's oldest piece in flight is free again, or 0 if it has none. Pieces
 * that have completed are shelved first, wherever they are in the queue. */
static uint64_t oldest_piece(lane *lane, bool *shelved)
{
    spin_acquire(&lane->lock);
    uint64_t before = lane->piece_bytes;
    lane_drain(lane, true);
    *shelved = lane->piece_bytes != before;
    const range *each = lane->deferred.first;
    while (each && !(each->details && each->details->is_piece))
        each = each->chain;
    uint64_t value = each ? each->tag : 0;
    spin_release(&lane->lock);
    return timeline_reached(lane->timeline, value) ? 0 : value;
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
                     .ample = AMPLE_RESERVE};
}

/* A graph's pieces never come round again, so they may as well be large. */
uint64_t bounce_least(lane *lane, uint64_t left)
{
    return least(left, timeline_is_frozen(lane->timeline) ? lane->pool->largest_allocation
                                                          : SMALLEST_PIECE_AT_THE_LIMIT);
}

static gpumem_status take_piece(lane *lane, uint64_t size, bool optional, range **out)
{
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
        if (is_crowded(lane, room, size)) {
            bool shelved = false;
            uint64_t value = oldest_piece(lane, &shelved);
            if (shelved)
                continue;
            if (optional)
                return GPUMEM_OK;
            /* A stream waits only for itself. With nothing in flight it gets one small piece. */
            if (value && (status = timeline_wait(lane->timeline, value, GPUMEM_FOREVER)))
                return status;
            if (value || size > SMALLEST_PIECE) {
                size = value ? size : SMALLEST_PIECE;
                continue;
            }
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

gpumem_status bounce_take(gpumem_stream *stream, uint64_t total, uint64_t left, bool optional,
                          range **out)
{
    lane *lane = &stream->member.lanes[GPUMEM_KIND_STAGING];
    if (timeline_is_frozen(lane->timeline))
        return allocate(stream, bounce_least(lane, left),
                        &(gpumem_alloc_options){.kind = GPUMEM_KIND_STAGING}, out);
    gpumem_status status =
        take_piece(lane, least(piece_size(stream, lane->pool, total), left), optional, out);
    if (!status && *out)
        peak_settle(lane);
    return status;
}
