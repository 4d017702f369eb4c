/* The pool manager: a device's four pools, and the streams that are members of them. */
#ifndef GPUMEM_POOL_MANAGER_H
#define GPUMEM_POOL_MANAGER_H

#include "loader/driver.h"
#include "pool/block.h"
#include "pool/lane.h"

typedef struct manager manager;

/* A stream as the pools see it, or an annex of one. It stays listed after its last handle, until
 * its memory has passed to the common lanes. */
struct member {
    lane lanes[KIND_COUNT];
    timeline timeline; /* of an annex, the gate that opens when its arena is released */
    member *origin;    /* of an annex: the stream */
    /* Of a bare stream: */
    timeline *device_timeline; /* which its storage's tags are on */
    _Atomic uint64_t client;
    /* Once a later stream has been seen in its slot, a value of the device timeline that covers all
     * its work. Guarded by the manager's lock. */
    uint64_t ended_by;
    uint64_t number;
    uint64_t last_value; /* covers all of its releases, once it has no holds */
    /* One for the stream's handles, and once they are gone one for each lane with buffers. */
    atomic_uint holds;
    member *next;
};

static inline member *member_stream(member *member)
{
    return member->origin ? member->origin : member;
}

/* The timeline that its storage's tags are on. Those of the other kinds are on its stream's own. */
static inline timeline *member_timeline(member *member)
{
    struct member *stream = member_stream(member);
    return stream->device_timeline ? stream->device_timeline : &stream->timeline;
}

struct pool {
    /* Fixed when the device opens: */
    manager *manager;
    gpumem_kind kind;
    heap_choice heap;
    void *device;
    const gpumem_controller *controller;
    const gpumem_paging *paging;
    const gpumem_memory_properties *properties;
    bool stays_mapped; /* the host sees its blocks for as long as they exist */
    borrow_choice borrow;
    uint64_t slack;
    uint64_t alignment;
    uint64_t page_unit;
    uint64_t capacity;
    uint64_t largest_block;
    uint64_t largest_range;
    uint64_t largest_allocation;
    uint64_t most_blocks;

    /* A recording sees every call, so its live peak takes the place of the sampled one. */
    bool peak_is_counted;
    _Atomic uint64_t counted_peak;
    peak peak;

    /* The rest is guarded by the manager's lock. */
    uint64_t budget;
    uint64_t reserved;
    uint64_t requested;      /* the part of `reserved` that the driver has yet to grant */
    uint64_t block_count;    /* pages included */
    uint64_t chunk_bytes[2]; /* by the chunks' `persistent` */
    uint64_t address_bytes;
    uint64_t blocks_with_driver; /* calls to allocate or free that are under way */
    bool over_budget;            /* the lanes know that `reserved` is above `budget` */
    uint64_t misses;
    uint64_t driver_calls;
    uint64_t peak_live;
    uint64_t peak_reserved;

    /* From the last sample of the lanes: */
    uint64_t live_count;
    uint64_t live_bytes;
    uint64_t padded_bytes;
    uint64_t deferred_bytes;
    uint64_t piece_bytes;
    uint64_t free_bytes;
    uint64_t arena_bytes; /* released, and kept by arenas */
    uint64_t demand;      /* the live peak since the last trim, which growth is measured against */
    uint64_t calls;
    uint64_t calls_at_harvest;
    bool shared; /* memory has passed between streams since the last trim */

    uint64_t blocks_since_ageing;
    block_table blocks;

    /* Of a paged heap: */
    block *homes;
    struct view *views; /* oldest first */
    uint64_t view_count;
    uint64_t view_bytes;
    uint64_t views_built; /* since the last trim */
    uint64_t view_debt;   /* pages mapped into new views, less what calls have paid off */
    uint64_t calls_paid;
    unsigned doublings;       /* of the slack, because of that debt */
    uint64_t bytes_skipped;   /* to start buffers on page edges, since the last trim */
    uint64_t survey;          /* counts the surveys of free pages */
    bool addresses_are_short; /* the driver has refused a reservation */

    depot depot;
    lane common; /* memory that no stream owns; all of its work has completed */
};

struct manager {
    pool pools[KIND_COUNT];
    const driver *driver;
    bool watched; /* no allocation or release may take the warm path */
    _Alignas(CACHE_LINE) health health;
    timeline *_Atomic device_timeline; /* made when it is first needed */
    atomic_uint frozen_count;          /* streams that are in arenas */
    atomic_size_t foreign_count;       /* on all lanes' foreign queues, or being collected */
    atomic_size_t foreign_left;        /* after the last collection */

    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    pthread_cond_t collected;
    size_t collectors;    /* threads that are freeing foreign buffers with the lock released */
    range *callbacks_due; /* of finished imports, latest batch first; `tag` is the batch */
    member *members;      /* oldest first */
    uint64_t members_ever;
};

/* Fails if the settings ask for a heap that the driver cannot give. */
gpumem_status manager_init(manager *manager, const driver *driver, const device_settings *settings);

/* For the next three no handle is left. */

/* Whether all work has completed. */
bool manager_is_idle(manager *manager);

/* Waits for all work. False if the driver refuses. */
bool manager_finish(manager *manager);

/* Gives everything back, after one of the two above. */
void manager_destroy(manager *manager);

/* Lists a zeroed member that starts a malloc'd object, which the manager frees in the end. Holds
 * the lock. */
void manager_add_member(manager *manager, member *added, void *queue, bool owns_stream);

/* The device timeline, which belongs to a member that never allocates. Holds no lock. */
gpumem_status manager_device_timeline(manager *manager, timeline **out);

/* As manager_add_member, for a member whose timeline, origin and number are set. */
void manager_list_member(manager *manager, member *added);

/* The stream's last handle is gone, or the annex's arena. The caller still has that hold to drop.
 */
void member_close(member *member);

/* Passes the member's completed memory to the common lanes. False if something has to stay. Holds
 * the lock. */
bool member_empty(member *member);

/* Frees the members that have no holds and whose work is over. Holds the lock. */
void manager_sweep(manager *manager);

const char *heap_name(heap_choice heap);

static inline block *block_of(const pool *pool, const range *member)
{
    return block_table_get(&pool->blocks, member->block);
}

static inline uint64_t pool_limit(const pool *pool)
{
    return least(pool->budget, pool->capacity);
}

static inline bool is_lack_of_room(gpumem_status status)
{
    return status == GPUMEM_ERROR_OUT_OF_MEMORY || status == GPUMEM_ERROR_OVER_BUDGET;
}

/* The live peak once the request is served. What arenas keep is as good as live. */
static inline uint64_t demand_with(const pool *pool, const request *request)
{
    return most(pool->demand, pool->padded_bytes + pool->arena_bytes + request->extent);
}

static inline uint64_t pool_reserved(const pool *pool)
{
    return pool->reserved - pool->requested;
}

static inline void pool_note_reserved(pool *pool)
{
    pool->peak_reserved = most(pool->peak_reserved, pool_reserved(pool));
}

/* Goes through the lanes that streams have in a pool. */
static inline lane *pool_first_lane(const pool *pool)
{
    member *first = pool->manager->members;
    return first ? &first->lanes[pool->kind] : NULL;
}

static inline lane *pool_next_lane(const lane *lane)
{
    member *next = lane->member->next;
    return next ? &next->lanes[lane->pool->kind] : NULL;
}

/* The rest hold the manager's lock. */

/* Closes the lanes' warm paths if the pool holds more than its budget, and else opens them. */
void pool_note_budget(pool *pool);

void pool_lock_lanes(pool *pool);
void pool_unlock_lanes(pool *pool);

/* Adds up the lanes' counts and updates the peaks. The lanes are locked. */
void pool_sample_locked(pool *pool);

static inline void pool_sample(pool *pool)
{
    pool_lock_lanes(pool);
    pool_sample_locked(pool);
    pool_unlock_lanes(pool);
}

#endif
