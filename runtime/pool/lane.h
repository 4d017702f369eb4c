/* A lane: one stream's share of one pool, and the warm path through it.
 *
 * The warm path takes the lane's lock and nothing else. Only the holder of the manager's lock may
 * wait for a second lane's lock, and nobody calls the driver or takes the manager's while holding
 * one. */
#ifndef GPUMEM_POOL_LANE_H
#define GPUMEM_POOL_LANE_H

#include "base/spin.h"
#include "pool/peak.h"
#include "pool/registry.h"
#include "pool/shelf.h"
#include "pool/timeline.h"

typedef struct pool pool;
typedef struct member member;

enum {
    SHELF_MAIN,
    SHELF_PERSISTENT,
    /* Holes that another stream asked for while their work was pending. Here later releases cannot
     * merge with them and renew their tags. */
    SHELF_PARKED,
    SHELF_COUNT
};

/* Reasons for every allocation to leave the warm path. */
enum {
    DETOUR_OVER_BUDGET = 1 << 0,
    DETOUR_ARENA = 1 << 1,
    DETOUR_WATCHED = 1 << 2 /* the device's settings ask for more to be done with each buffer */
};

typedef struct range_queue {
    range *first;
    range *last;
} range_queue;

struct lane {
    _Alignas(2 * CACHE_LINE) spin_lock lock;
    atomic_uchar detours;
    /* Compilers may load neighbouring flags as one word, so those that differ in their lock are
     * kept a word apart. */
    _Alignas(uint64_t) bool closed; /* its stream's handles are gone */
    bool releases_slowly;           /* see lane_note_state */
    bool is_private;                /* to an arena; changes with the manager's lock held too */
    bool holds_device; /* a bare stream's, whose buffers are all that keeps the device open */
    bool is_listed;    /* among those whose live bytes the pool's peak has to look at */
    uint64_t alignment;
    bool splits;         /* false in an exclusive heap */
    bool stream_ordered; /* false where the host writes the memory without waiting its turn */
    bool always_exposed; /* its buffers are made for launches to read */
    bool has_addresses;
    bool needs_attending; /* its timeline does */
    stock stock;
    timeline *timeline; /* NULL in the pool's common lane */
    health *health;

    uint64_t allocations;
    uint64_t releases;
    uint64_t live_bytes;
    uint64_t padded_bytes;
    uint64_t ceiling;      /* of the live bytes on the warm path; see peak.h */
    uint64_t highest_live; /* since the pool last sampled its lanes */
    uint64_t lowest_live;
    uint64_t deferred_bytes; /* of host-visible memory */
    uint64_t piece_bytes;    /* of pipelined transfers, live or deferred */
    uint64_t other_handles;  /* slices, imports and empty buffers */

    registry registry;
    range_queue deferred; /* released, but not yet safe for this stream to reuse */
    range_queue foreign;  /* released dedicated and imported buffers */
    pool *pool;
    member *member;
    timeline *gate;           /* of the arena that its stream is in, unless this is that arena's */
    bool lacks_gate;          /* a release could not record it, so all wait for the arenas' end */
    _Atomic uint64_t missing; /* the size of a request that is in the slow path now */

    peak_share peak;

    /* Guarded by the manager's lock: */
    bool is_cache;         /* the storage of a bare stream that may still exist */
    pthread_t thread;      /* that last missed here */
    uint64_t calls_seen;   /* allocations and releases at the last sample */
    uint64_t recent_swing; /* between the highest and lowest live bytes before that sample */
    uint64_t peak_live;    /* since the last trim */
    uint64_t appetite;     /* how far below that peak it was at the last sample */
    bool recently_active;
    bool harvested; /* has lost holes to another stream since its last miss */
    uint64_t harvested_ns;
    uint64_t guarded_until;
    uint64_t drawn; /* bytes that it took from others since it was last harvested */

    shelf shelves[SHELF_COUNT];
};

static inline bool lane_has_handles(const lane *lane)
{
    return lane->allocations != lane->releases || lane->other_handles;
}

/* Whether only a trim or the pool's limit may take the lane's free memory, though its work has
 * completed. The frameworks' allocators keep it that long, and a graph may name it. Holds the
 * manager's lock. */
static inline bool lane_keeps_memory(const lane *lane)
{
    return lane->is_cache && atomic_load(&lane->timeline->cannot_signal);
}

static inline bool lane_is_over_budget(lane *lane)
{
    return atomic_load_explicit(&lane->detours, memory_order_relaxed) & DETOUR_OVER_BUDGET;
}

static inline void lane_set_detour(lane *lane, unsigned char detour, bool on)
{
    if (on)
        atomic_fetch_or(&lane->detours, detour);
    else
        atomic_fetch_and(&lane->detours, (unsigned char)~detour);
}

/* For a warm path, which has not looked at the device's health. */
static inline bool lane_lock_unless_inherited(lane *lane)
{
    if (LIKELY(spin_try_acquire(&lane->lock)))
        return true;
    if (health_is_inherited(lane->health))
        return false;
    spin_acquire_contended(&lane->lock);
    return true;
}

/* The next four hold the lock. */

/* Follows each change to what it reads. */
static inline void lane_note_state(lane *lane)
{
    lane->releases_slowly = lane->closed || lane->holds_device || lane->gate || lane->is_private ||
                            (atomic_load(&lane->detours) & DETOUR_WATCHED);
}

static inline void lane_count_allocation(lane *lane, uint64_t size, uint64_t extent)
{
    lane->allocations++;
    lane->padded_bytes += extent;
    lane->live_bytes += size;
    lane->highest_live = most(lane->highest_live, lane->live_bytes);
}

static inline void lane_count_release(lane *lane, uint64_t size, uint64_t extent)
{
    lane->releases++;
    lane->padded_bytes -= extent;
    lane->live_bytes -= size;
    lane->lowest_live = least(lane->lowest_live, lane->live_bytes);
    if (UNLIKELY(!lane->is_listed))
        peak_list(lane);
}

static inline void lane_make_buffer(lane *lane, range *taken, range_state state, uint64_t size)
{
    taken->size = size;
    taken->lane = lane;
    taken->details = NULL;
    taken->state = state;
    atomic_store_explicit(&taken->references, 1, memory_order_relaxed);
}

/* The warm allocation, of 1 to LARGEST_EXTENT bytes; NULL leaves it to the slow path. Holds the
 * lock. */
static inline range *lane_take_warm(lane *lane, uint64_t size)
{
    shelf *shelf = &lane->shelves[SHELF_MAIN];
    uint64_t extent = round_up(size, lane->alignment);
    range *hole = shelf_find(shelf, extent, WARM_LOOKS);
    if (UNLIKELY(!hole || !lane->stock.spare || !lane->splits ||
                 lane->live_bytes + size > lane->ceiling ||
                 atomic_load_explicit(&lane->detours, memory_order_relaxed) ||
                 health_is_lost(lane->health)))
        return NULL;
    range *taken = belongs_at_back(hole, extent)
                       ? shelf_take_back(shelf, &lane->stock, hole, extent)
                       : shelf_take_front(shelf, &lane->stock, hole, extent);
    lane_make_buffer(lane, taken, RANGE_LIVE, size);
    lane_count_allocation(lane, size, extent);
    return taken;
}

/* Whether lane_put_warm can release this buffer. Holds the lock. */
static inline bool lane_can_put_warm(const lane *lane, const range *buffer)
{
    return buffer->state == RANGE_LIVE && !buffer->details && lane->stream_ordered &&
           !lane->releases_slowly;
}

static inline void lane_put_warm(lane *lane, range *buffer)
{
    lane_count_release(lane, buffer->size, range_extent(buffer));
    shelf_put(&lane->shelves[SHELF_MAIN], &lane->stock, buffer, timeline_now(lane->timeline));
}

/* Marks the buffer deferred. */
static inline void queue_append(range_queue *queue, range *buffer)
{
    buffer->state = RANGE_DEFERRED;
    buffer->chain = NULL;
    *(queue->last ? &queue->last->chain : &queue->first) = buffer;
    queue->last = buffer;
}

/* Smaller host-visible buffers share one signal when their lane runs out. */
#define SIGNALLED_AT_ONCE (256 * KIB)

/* The warm release of a small uniform that has no details. Holds the lock. */
static inline bool lane_try_defer_warm(lane *lane, range *buffer)
{
    if (!lane->always_exposed || lane->releases_slowly || buffer->size >= SIGNALLED_AT_ONCE)
        return false;
    uint64_t extent = range_extent(buffer);
    lane_count_release(lane, buffer->size, extent);
    lane->deferred_bytes += extent;
    buffer->tag = timeline_now(lane->timeline);
    queue_append(&lane->deferred, buffer);
    return true;
}

/* ---- Beyond the warm path ---------------------------------------------------------------- */

#define LARGEST_ALIGNMENT GIB

typedef struct request {
    uint64_t size;
    uint64_t extent;    /* the size, padded to the pool's alignment */
    uint64_t alignment; /* at least the pool's */
    bool persistent;
    bool dedicated;
    const char *tag;
    /* The checking mode sets these three. Its buffers are all proxies. */
    bool checked;
    bool guarded;
    uint64_t lead; /* the part of the extent that lies before the buffer */
    /* Transfers set these two, so that their memory does not grow with the number of streams. */
    uint64_t least_block; /* for a chunk that is added, in the place of one that grows */
    uint64_t ample;       /* see pool_has_ample; 0 for no such bound */
} request;

/* A hole of this size serves the request wherever it starts. */
static inline uint64_t request_span(const lane *lane, const request *request)
{
    return request->extent + request->alignment - lane->alignment;
}

static inline shelf *request_shelf(lane *lane, const request *request)
{
    return &lane->shelves[request->persistent ? SHELF_PERSISTENT : SHELF_MAIN];
}

/* Enough cells for a buffer with every detail, cut from the middle of a hole. */
enum {
    CELLS_FOR_A_BUFFER = 6 + TAG_LIMIT / (CACHE_LINE - sizeof(void *))
};

void lane_init(lane *lane, pool *pool, member *member);

/* The hole on any shelf of this lane's pool that would serve `span` bytes. Holds that shelf's
 * lock. */
range *lane_find_hole(const lane *lane, const shelf *shelf, uint64_t span, size_t looks);

/* Serves the request from the lane's own shelf, or leaves *out NULL. Takes the lock. */
gpumem_status lane_take(lane *lane, const request *request, size_t looks, range **out);

/* Makes a counted buffer that stands for `pieces`, or with none for a whole block. Holds the lock,
 * and needs CELLS_FOR_A_BUFFER. */
range *lane_make_proxy(lane *lane, const request *request, range *pieces, unsigned block,
                       uint64_t address, uint64_t extent);

/* Makes the record of an import or an empty buffer, which no statistic counts. Takes the lock. */
gpumem_status lane_make_handle(lane *lane, range_state state, uint64_t size, range **out);

/* The slice takes over one of the caller's references to `root`, unless this fails. Holds the
 * lock. */
gpumem_status lane_make_slice(lane *lane, range *root, uint64_t address, uint64_t size,
                              range **out);

/* Whether lane_release may call the driver: for foreign memory, and for large host-visible memory
 * that work may use. */
static inline bool lane_release_signals(const range *buffer)
{
    if (buffer->state == RANGE_SLICE || buffer->state == RANGE_EMPTY)
        return false;
    if (buffer->state == RANGE_PROXY && !buffer->details->pieces)
        return true;
    const lane *lane = buffer->lane;
    return !lane->stream_ordered && buffer->size >= SIGNALLED_AT_ONCE &&
           (lane->always_exposed || buffer->tag || (buffer->details && buffer->details->uses));
}

/* Ends a buffer of any sort whose last reference is gone. Returns true if it was the last handle of
 * a lane that is closed or holds the device. Takes the lock. */
bool lane_release(lane *lane, range *buffer);

/* Shelves a released buffer's memory under `tag` and frees its records. Holds the lock. */
void lane_recycle(lane *lane, range *buffer, uint64_t tag);

/* Shelves the deferred buffers that are known to be safe: `all`, or those up to the first that is
 * not. Holds the lock. */
void lane_drain(lane *lane, bool all);

/* Unlinks the buffer after `previous`, or with NULL the first. */
range *queue_remove(range_queue *queue, range *previous);

#endif
