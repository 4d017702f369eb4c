/* The structs of pool/, and what its files ask of each other. */
#ifndef GPUMEM_POOL_INTERNAL_H
#define GPUMEM_POOL_INTERNAL_H

#include "heap/heap.h"
#include "lane/move.h"
#include "lane/resource.h"
#include "pool/residence.h"
#include "pool/resources.h"

/* A lane, and beside it what only the slow path needs. The pool's lock guards that. */
typedef struct pool_lane {
    lane lane;
    list of_pool;
    list of_arena;            /* guarded by the manager's lock */
    list of_addresses;        /* guarded by the lock of the manager's address search */
    unsigned pins;            /* keep it from being freed while the pool's lock is released */
    _Atomic uint64_t missing; /* the size of a request that is in the slow path now */
    pthread_t thread;         /* that last missed here */
    uint64_t bytes_taken[BAND_COUNT]; /* from others, since others last took from it */
    bool has_given[BAND_COUNT];       /* holes to another lane, since its last miss */
    uint64_t given_ns;
    uint64_t left_alone_until_ns;
    uint64_t graphs_served; /* its arena's, when it last inherited; under the manager's lock */
} pool_lane;

/* A pool's released buffers that have blocks of their own. */
typedef struct unpooled {
    lock lock;
    pending pending;
    record_cache records;
    range *ready;   /* counted buffers whose work is over */
    size_t freeing; /* threads that are freeing blocks, with the lock released */
    pthread_cond_t freed;
} unpooled;

/* What the pools of one kind share. */
typedef struct kind_state {
    account account;
    tally tally;
    gpumem_pool *first;              /* the default pool */
    gpumem_pool *_Atomic last_asked; /* for memory, by another pool */
    _Atomic uint64_t misses;
    /* When the time that was spent on passing memory between its pools has been paid off. */
    _Atomic uint64_t passing_paid_ns;
} kind_state;

/* Whether a pool's memory is there. The flags change under the pool's lock too. */
typedef struct residence {
    /* A move holds it alone, and takes it before any other lock. */
    pthread_rwlock_t lock;
    atomic_bool is_moving;
    atomic_bool is_asleep;
    atomic_bool was_zeroed;
    uint64_t evicted_bytes; /* by the sleep that is under way */
    struct backup *_Atomic backup;
    /* A move's copies that the driver refused to wait for. It changes under the pool's lock and the
     * unpooled one, and is read under either. */
    waits stranded;
} residence;

/* When idle memory was last taken from a pool's lanes. */
typedef struct taking {
    uint64_t calls[BAND_COUNT];
    uint64_t unstranded; /* the tally's, when every lane was asked */
} taking;

struct gpumem_pool {
    pool_facts facts;  /* first, for facts_of */
    size_t first_slot; /* in each stream's table of lanes */
    kind_state *kind;
    gpumem_pool *_Atomic next;
    /* See resources.h. The manager's lock guards changes. */
    gpumem_pool *_Atomic children;
    gpumem_pool *_Atomic sibling;
    atomic_size_t references;
    lane_setup setup;
    ledger ledger;
    record_pool records;
    totals totals;
    unpooled unpooled;
    _Atomic uint64_t misses;
    residence residence;

    lock lock; /* guards the rest */
    char name[TAG_LIMIT + 1];
    atomic_bool is_released;
    atomic_bool is_drained; /* it is released and has no memory, so a miss can pass it by */
    heap *heap;
    load load;
    list lanes;
    list shrinking; /* growing buffers with decommits whose work may not be over */
    taking last_taking;
    bool is_over_budget; /* as its lanes' flags say */
    lane common;
};

/* A stream's lanes, at a pool's first slot plus the purpose. The manager's lock guards changes. The
 * warm path reads a table without it, so one that is outgrown stays until the stream is freed. */
typedef struct lane_table {
    struct lane_table *outgrown;
    size_t count;
    lane *_Atomic lanes[];
} lane_table;

typedef struct stream_state {
    gpumem_stream stream;
    lane *storage; /* for ordinary buffers, in the default pool */
    lane_table *_Atomic table;
    /* The application has the native handle, and the driver can capture graphs. */
    atomic_bool may_capture;
    atomic_size_t references;
    bare_identity *bare;
    _Atomic uint64_t caught_up; /* the value of its `submissions` that its work waits for */
    /* The manager's lock guards the rest. */
    list link;
    bool has_key;
    uint64_t key;        /* which native stream this is */
    gpumem_arena *arena; /* that it is in */
} stream_state;

/* What gpumem keeps for a bare stream. Its storage is ready by the whole device's timeline. The
 * warm path searches for a record without a lock, so records are never freed but reused. What one
 * stands for changes under both the manager's lock and its storage lane's. */
typedef struct bare_stream {
    stream_state state;
    bare_identity identity;
    struct bare_stream *_Atomic next; /* in its bucket */
    /* Once it is no longer current, a value of the whole device's timeline that covers its work. */
    uint64_t ended_by;
    /* If its owner gave notice of its end, a value of its own timeline that does so too; or 0. */
    uint64_t final_signal;
} bare_stream;

struct gpumem_arena {
    gpumem_device *device;
    atomic_size_t handles;
    atomic_size_t holds;
    atomic_bool trims_at_end;
    /* How many captures outside an arena gpumem has used it for; 0 in the application's. */
    uint64_t graphs_served;
    timeline *end;
    list lanes; /* guarded by the manager's lock */
};

/* Finds a buffer by its address, whichever lane has it; see address.c. */
typedef struct address_search {
    lock lock;
    list lanes;           /* that may have addresses in their tables, most recently useful first */
    address_table others; /* moved here from the lanes that were last on that list */
} address_search;

/* A device's pools and streams. */
typedef struct manager {
    kind_state kinds[KIND_COUNT];
    timeline_set timelines;
    address_search addresses;
    atomic_size_t holds;
    atomic_size_t unpooled_count; /* released, and not yet freed or called back for */
    atomic_bool has_resources;    /* ever */
    atomic_size_t graphs_leaving; /* off the list, with memory that is not yet back in the pools */
    _Atomic uint64_t graph_changes;
    lock callbacks_lock;
    range *callbacks_due; /* of finished imports, latest batch first; `ready_at` is the batch */

    lock lock; /* guards changes to the rest */
    list streams;
    list bare_streams;
    size_t bare_count;
    uint64_t streams_ever;
    size_t pool_count;
    struct graph *_Atomic graphs;
    _Atomic uint64_t graph_events_seen;
    bare_stream *_Atomic bare_buckets[1 << BARE_BUCKET_BITS];
} manager;

#define FOR_ALL_POOLS(each, device)                                                                \
    for (int each##_kind = 0; each##_kind < KIND_COUNT; each##_kind++)                             \
        FOR_EACH_POOL (each, device, (gpumem_kind)each##_kind)

static inline gpumem_pool *pool_of(const lane *lane)
{
    return setup_of(lane)->pool;
}

/* The stream's lane in that pool, or NULL. It needs no lock. */
static inline lane *stream_find_lane(gpumem_stream *stream, const gpumem_pool *pool,
                                     lane_purpose purpose)
{
    lane_table *table =
        atomic_load_explicit(&((stream_state *)stream)->table, memory_order_acquire);
    size_t slot = pool->first_slot + purpose;
    return slot < table->count ? atomic_load_explicit(&table->lanes[slot], memory_order_acquire)
                               : NULL;
}

/* Goes through a stream's lanes, with the manager's lock held. */
#define FOR_EACH_LANE_OF(each, state)                                                              \
    for (struct lane *_Atomic *slot = (state)->table->lanes, *(each);                              \
         slot < (state)->table->lanes + (state)->table->count; slot++)                             \
        if (((each) = *slot))

static inline bool trim_spares(trim_reach reach, const bare_identity *cache)
{
    return reach.caches == TRIM_NO_CACHE ||
           (reach.caches == TRIM_CLIENTS_CACHES && cache->client != reach.client);
}

/* The callers of these hold the pool's lock. */

static inline bool pool_is_resident(const gpumem_pool *pool)
{
    return !pool->residence.is_moving && !pool->residence.is_asleep;
}

/* Whether a move's copies may be using any page, also a free one. The unpooled lock will do too. */
static inline bool pool_is_being_copied(const gpumem_pool *pool)
{
    return pool->residence.is_moving || !waits_are_over(&pool->residence.stranded, true);
}

/* Between these, no buffer of the pool changes. */
static inline void pool_lock_lanes(gpumem_pool *pool)
{
    lock_take(&pool->unpooled.lock);
    FOR_EACH (pool_lane, each, &pool->lanes, of_pool)
        lane_lock(&each->lane);
}

static inline void pool_unlock_lanes(gpumem_pool *pool)
{
    FOR_EACH (pool_lane, each, &pool->lanes, of_pool)
        lane_unlock(&each->lane);
    lock_release(&pool->unpooled.lock);
}

/* Brings the pool's `load` up to date. */
static inline void pool_sample(gpumem_pool *pool)
{
    ASSERT_HELD(RANK_POOL);
    pool->load.counted = tally_sample(&pool->kind->tally, &pool->totals);
    pool->load.misses = pool->misses;
}

#ifdef GPUMEM_ASSERTIONS
/* Checks the pool's lanes, blocks and counts against each other (validate.c). Unless `always`, it
 * passes over calls so that its cost stays in proportion to their number. */
void pool_validate(gpumem_pool *pool, bool always);
#else
#define pool_validate(pool, always) ((void)0)
#endif

/* lanes.c */

/* Frees a closed lane if it has nothing left. True if it did. */
bool lane_free_if_done(pool_lane *closed);

/* Makes a lane that neither the stream's table nor the arena, which may be NULL, lists yet. */
gpumem_status stream_make_lane(stream_state *state, gpumem_arena *arena, gpumem_pool *pool,
                               lane_purpose purpose, pool_lane **out);

/* As stream_lane outside an arena, with the manager's lock held and not the pool's. */
gpumem_status stream_add_lane(stream_state *state, gpumem_pool *pool, lane_purpose purpose,
                              lane **out);

/* share.c */

/* One request on its way through the slow path. */
typedef struct miss {
    gpumem_pool *pool;
    pool_lane *taker;
    gpumem_stream *stream; /* may be NULL if there is a `supply` */
    request request;
    range **out;
    /* For a request with a block of its own: gets the memory from the account, with the pool's lock
     * held. */
    gpumem_status (*supply)(struct miss *miss);
    void *context;
} miss;

/* For a miss that maps pages into blocks that exist, and makes no buffer. */
static inline request request_for_pages(const gpumem_pool *pool, block_role role, uint64_t bytes)
{
    return (request){.size = bytes,
                     .extent = bytes,
                     .alignment = pool->facts.limits->alignment,
                     .own_block = role};
}

/* refill.c: the whole slow path. The caller holds no lock. */
gpumem_status miss_serve(miss *miss);

/* Plain data: what is asked of other lanes. */
typedef struct asking {
    band band;       /* or BAND_COUNT for all */
    bool forced;     /* else lanes keep what they are busy with */
    bool thorough;   /* else only a few lanes are asked */
    bool stay_apart; /* lanes keep what they may need again, since that costs the pool little */
} asking;

/* Moves other lanes' completed memory to the common lane, and parks what is pending. */
void share_take_idle(gpumem_pool *pool, const pool_lane *taker, asking asking);

/* Moves all of a lane's completed memory to the common lane. True if nothing is left. */
bool share_give_all(pool_lane *giver);

/* The same for the parked memory alone, which in an arena's lane no graph has taken. */
void share_give_parked(lane *giver);

/* Finds the miss memory that other lanes have, and may serve it. */
gpumem_status share_find(miss *miss, bool forced);

/* Notes that the calling thread has had no room in the lane since `began_ns`. */
void share_note_miss(pool_lane *taker, uint64_t began_ns);

/* The lane's stream, pool or arena is released. The caller holds the device, and not the pool's
 * lock. Returns how many bytes the common lane gained. */
uint64_t share_close_lane(lane *lane, bool ends_arena);

/* supply.c. These two and trim_completed may release the pool's lock meanwhile. */

/* Tries every source that needs no wait: the lane, other lanes, other pools, and the heap. */
gpumem_status supply_search(miss *miss);
gpumem_status supply_from_heap(miss *miss);

/* For a miss that the heap has refused with `lack`, which this returns unless another band has a
 * hole. */
gpumem_status supply_from_any_band(miss *miss, gpumem_status lack);

/* trim.c */

/* These give back the pool's free memory whose work has completed. The first is for making room,
 * and does nothing during a move. The second is for a trim that was asked for, or a move's own. */
void trim_completed(gpumem_pool *pool, trim_reach reach);
void trim_now(gpumem_pool *pool, trim_reach reach);

/* Sends the lanes' allocations down the slow path while the kind holds more than its budget. */
void pool_note_budget(gpumem_pool *pool);

/* Adds what the pool's released memory waits for. The caller holds no lock. */
void pool_list_waits(gpumem_pool *pool, waits *waits);

/* pressure.c: serves a miss that the budget or the driver has refused. The caller holds no lock. */
gpumem_status pressure_serve(miss *miss);

/* What the pages of a buffer's own block are multiples of. Other backends can map those too. */
static inline uint64_t own_page_unit(const gpumem_pool *pool)
{
    return most(pool->facts.limits->page_unit, SMALLEST_PAGE);
}

/* own.c and unpooled.c. The first gives the miss a buffer with a block of its own. Both may release
 * the pool's lock meanwhile. */
gpumem_status own_supply(miss *miss);
void own_block_free(gpumem_pool *pool, block *own);

/* holdings.c: marks the pages under buffers that were sent. The caller holds no lock. */
void pool_mark_shared(gpumem_pool *pool);

/* pool.c. The first makes a pool of that memory, and the second takes a released one if it can.
 * Their callers hold the manager's lock, and they give NULL if the host is out of memory. */
gpumem_pool *pool_add(gpumem_device *device, const memory_limits *limits, heap_choice heap,
                      const char *name);
gpumem_pool *pool_obtain(gpumem_device *device, const memory_limits *limits, const char *name);
gpumem_status pool_describe_type(gpumem_device *device, uint64_t memory_type, memory_limits *limits,
                                 gpumem_memory_type *out);

/* stream.c. The callers of the first two hold the manager's lock. */

/* Readies a zeroed stream and takes the queue over. On failure it frees both. */
gpumem_status stream_init(stream_state *state, gpumem_device *device, timeline_source source,
                          void *queue);

/* Closes the stream's lanes in one pool, or with NULL all but a bare stream's storage lane. */
void stream_close_lanes(stream_state *state, const gpumem_pool *pool);
void stream_free(stream_state *state);

/* graphs.c: something has happened that may let a graph's arena go. */
void graphs_note_event(void);

/* As graphs_hold_arena, for a caller that has the timeline of the capturing stream but no handle.
 */
gpumem_status graphs_hold_arena_of(gpumem_device *device, timeline *stream, uint64_t capture,
                                   gpumem_arena **out);

/* A graph that was destroyed ends only after its launches, and the driver does not tell of it
 * before. So at the limit this waits for the whole device, and then briefly for such an end. */
void graphs_await_end(gpumem_device *device, const lane_owner *taker);

/* Has the lane of a graph inherit from all others. The caller holds the manager's lock. */
void graphs_bequeath(lane *heir);

/* inherit.c: whether a graph's lane serves, or leaves its memory to, graphs of that stream. */
bool inherit_passes_to(const lane *from, const bare_identity *heir);

/* The callers of these two hold the manager's lock. The first prepares the arena of a graph that is
 * gone for the next, or is false. The second takes what the arena's graph cannot name. */
bool inherit_arena(gpumem_arena *arena);
void inherit_from(lane *heir, gpumem_arena *arena, bool is_gone);

/* Serves the miss from what its lane has inherited, if it can. The caller holds the pool's lock. */
gpumem_status inherit_take(miss *miss);

/* captured.c: comes before lane_stamp. True if the buffer need not wait for its own stream. */
bool captured_prepare_release(range *buffer);

/* While the buffer's graph is being captured, puts `user` behind the memory's previous tenant. */
gpumem_status captured_follow_tenant(range *root, timeline *user, uint64_t tenant);

#endif
