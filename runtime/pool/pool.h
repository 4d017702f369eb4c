/* The face of pool/: all that the layers above may ask of pools, streams, arenas and buffers.
 *
 * Every call here takes the locks that it needs, and its caller holds none of them. Lanes and the
 * structs that are only named here are opaque. */
#ifndef GPUMEM_POOL_POOL_H
#define GPUMEM_POOL_POOL_H

#include "base/error.h"
#include "base/log.h"
#include "base/workers.h"
#include "lane/request.h"
#include "memory/export.h"
#include "ranges/stretches.h"
#include "sync/timeline.h"

#include <gpumem/accounting.h>

typedef struct lane lane;

/* ---- Devices (manager.c, holds.c) ---- */

/* Plain data that never changes while the device is open. Each of the last five fields leads to the
 * private state of one folder. */
struct gpumem_device {
    driver driver;
    health *health;
    const device_settings *settings;
    const logger *log;
    workers *workers;
    /* The one call from pool/ to a layer above: the device's last hold has gone. */
    void (*close)(gpumem_device *device);

    struct manager *manager;
    struct checker *checker;   /* NULL outside the checking mode */
    struct recorder *recorder; /* NULL unless it is being recorded */
    struct buffer_state *buffers;
    struct transfer_state *transfers;
};

/* Gives the device its manager, its default pools and one hold. It fails if the settings ask for a
 * heap that the driver cannot give. */
gpumem_status manager_create(gpumem_device *device);

/* For these two nothing holds the device. The first tells whether all work has completed, after
 * waiting for it if `wait`. The second then gives everything back. */
bool manager_is_finished(gpumem_device *device, bool wait);
void manager_destroy(gpumem_device *device);

/* Handles, streams, arenas and pools hold their device, and so do buffers that outlive those. */
gpumem_device *device_hold(gpumem_device *device);
bool device_try_hold(gpumem_device *device); /* false once the last hold has gone */

/* The first calls `close` if that was the last hold. The second only says so. */
void device_drop(gpumem_device *device);
bool device_drop_is_last(gpumem_device *device);

timeline_set *device_timelines(gpumem_device *device);

/* The timeline that stands for all of the device's streams, made if need be. */
gpumem_status device_timeline(gpumem_device *device, timeline **out);

/* ---- Pools (pool.c, trim.c, stats.c) ---- */

/* Plain data that never changes. */
typedef struct pool_facts {
    gpumem_device *device;
    const memory_limits *limits;
    ledger *ledger;
    heap_choice heap;
    uint64_t largest_allocation;
    bool is_default;
} pool_facts;

static inline const pool_facts *facts_of(const gpumem_pool *pool)
{
    return (const pool_facts *)pool;
}

static inline uint64_t pool_largest(const gpumem_pool *pool, bool dedicated)
{
    return dedicated ? facts_of(pool)->limits->largest_block : facts_of(pool)->largest_allocation;
}

gpumem_pool *pool_default(const gpumem_device *device, gpumem_kind kind);

/* The kind's next pool, or NULL. Pools that were released are among them, since their buffers may
 * live on. A pool's struct lasts as long as the device, so this needs no reference. */
gpumem_pool *pool_next(const gpumem_pool *pool);

#define FOR_EACH_POOL(each, device, kind)                                                          \
    for (gpumem_pool * (each) = pool_default(device, kind); (each); (each) = pool_next(each))

/* `memory_type` is the plugin's number for mappable storage, or 0. */
gpumem_status pool_create(gpumem_device *device, gpumem_kind kind, uint64_t memory_type,
                          const char *name, gpumem_pool **out);
void pool_retain(gpumem_pool *pool);
void pool_release(gpumem_pool *pool);

/* False for a pool that was released and holds nothing any more. */
bool pool_get_name(gpumem_pool *pool, char name[TAG_LIMIT + 1]);

/* Plain data: what one pool holds, or all pools of its kind. */
typedef struct pool_figures {
    gpumem_pool_info info;
    gpumem_stats stats;
    uint64_t calls;       /* allocations and releases so far */
    uint64_t in_arenas;   /* released bytes that arenas keep */
    uint64_t in_transfer; /* the pieces of transfers, live or pending */
} pool_figures;

pool_figures pool_look(gpumem_pool *pool, bool whole_kind);

/* Copies the pool's blocks and ranges at one instant, then shows them to the visitor with no lock
 * held, after `before` has run. If there are more than `most_entries` it is TOO_BIG instead. */
gpumem_status pool_visit(gpumem_pool *pool, const gpumem_visitor *visitor, size_t most_entries,
                         void (*before)(const gpumem_visitor *visitor, gpumem_pool *pool));

void pools_reset_peaks(gpumem_device *device);
void pools_set_budget(gpumem_device *device, gpumem_kind kind, uint64_t bytes);

/* A bare stream may keep its free memory because a graph may name it. This says which such caches a
 * trim takes all the same. */
typedef struct trim_reach {
    enum {
        TRIM_ALL_CACHES,
        TRIM_CLIENTS_CACHES, /* and no kind but storage */
        TRIM_NO_CACHE
    } caches;
    uint64_t client;
} trim_reach;

#define TRIM_FULLY ((trim_reach){TRIM_ALL_CACHES, 0})
#define TRIM_SPARINGLY ((trim_reach){TRIM_NO_CACHE, 0})

/* Waits for pending releases, then gives back all free memory of one pool and its children, or with
 * NULL of all. */
gpumem_status pools_trim(gpumem_device *device, gpumem_pool *only, trim_reach reach);

/* ---- Streams (stream.c, bare.c) ---- */

/* The open part of a stream. `recorded_as` is the recorder's, and the rest never changes. */
struct gpumem_stream {
    gpumem_device *device;
    timeline *timeline;
    /* The application's own submissions if the stream follows those, or NULL. They count as a use
     * of each of its buffers. */
    timeline *submissions;
    unsigned recorded_as;
};

/* `description` is the plugin's to read, or NULL. */
gpumem_status stream_create(gpumem_device *device, const void *description, gpumem_stream **out);

/* Puts the stream's later work behind the submissions that it has been told of, if it follows. */
gpumem_status stream_catch_up(gpumem_stream *stream);

/* Unless `is_new`, gpumem knew the native stream already and has retained it. */
gpumem_status stream_wrap(gpumem_device *device, void *native, gpumem_stream **out, bool *is_new);
void stream_retain(gpumem_stream *stream);

/* True if that was the last reference. The caller then calls stream_close, which frees the stream
 * and leaves its hold on the device to the caller. */
bool stream_drop(gpumem_stream *stream);
void stream_close(gpumem_stream *stream);

/* The native handle. From here on the application can begin a capture without gpumem's knowing. */
void *stream_expose(gpumem_stream *stream);

/* False if the stream captures a graph, or its device is lost and cannot be asked. */
bool stream_is_running(gpumem_stream *stream);

/* The stream that stands for a live bare stream, made if need be, until bare_end_use. If that
 * `is_optional`, it is NULL while the record of a stream that vanished from the slot is in the way.
 * Otherwise records would gather, one for each such stream. */
gpumem_status bare_begin_use(gpumem_device *device, uint64_t client, void *native, bool is_optional,
                             gpumem_stream_facts *facts, gpumem_stream **out);
void bare_end_use(gpumem_stream *stream);

/* Between those two: signals the stream if it has releases in that pool which no signal covers. */
void bare_signal_releases(gpumem_stream *stream, gpumem_pool *pool, void *native);

/* Between those two: signals the stream if it has used released buffers that no signal covers.
 * Those are taken to be of that kind. */
void bare_signal_uses(gpumem_stream *stream, gpumem_kind kind, void *native);

/* Makes the final signal of a live bare stream that gets no more work. */
gpumem_status bare_end_stream(gpumem_device *device, void *native);

/* ---- Arenas (arena.c, graphs.c). A hold keeps an arena's memory, and a handle is one. ---- */

gpumem_status arena_create(gpumem_device *device, gpumem_arena **out);
gpumem_device *arena_device(const gpumem_arena *arena);
gpumem_arena *arena_hold(gpumem_arena *arena);
void arena_drop(gpumem_arena *arena); /* takes NULL too */
void arena_trim_at_end(gpumem_arena *arena);

/* Counts the application's handles up or down by one, and returns how many are left. */
size_t arena_count_handle(gpumem_arena *arena, bool up);

/* Serves a request that names its address from whichever of the arena's lanes has those bytes. */
gpumem_status arena_take_at(gpumem_arena *arena, const request *request, range **out);

/* Entering retains the stream. */
gpumem_status arena_enter(gpumem_arena *arena, gpumem_stream *stream);

/* Takes that stream out of the arena, or with NULL any. Returns it for the caller to release, or
 * NULL if there was none. */
gpumem_stream *arena_leave(gpumem_arena *arena, gpumem_stream *stream);

/* The arena that the stream is in, held; or NULL. */
gpumem_arena *arena_hold_entered(gpumem_stream *stream);

/* The arena that gpumem keeps for the graph that the stream is capturing outside one, held. `cache`
 * is that stream if it is bare and wants pooled storage. Otherwise it is NULL, and the arena ends
 * with the graph, as no later graph could have that memory. */
gpumem_status graphs_hold_arena(gpumem_device *device, void *native, gpumem_stream *cache,
                                gpumem_arena **out);

/* Keeps the storage of such an arena from later graphs until the whole device's work is over. */
void graphs_withhold(const gpumem_arena *arena);

/* Whether a later graph would rely on gpumem_free_on to tell of the work on this buffer. */
bool graphs_need_freeing_stream(const range *root);

/* What that graph's end reaches, pinned; or NULL if gpumem keeps no arena for the capture. */
timeline *graphs_pin_end(gpumem_device *device, uint64_t capture);

/* The same for the graph whose arena holds the buffer. */
timeline *graphs_pin_end_of(const range *root);

/* Each launch of a graph allocates its outputs anew, so a program may free one again while the
 * graph is alive. This is lane_release_again for all such graphs. */
gpumem_status graphs_free_again(gpumem_device *device, uint64_t address, timeline *user);

/* The same for a free in a capture that gpumem keeps an arena for. The memory then waits for that
 * graph's end, and for the whole device, which covers the work from before the capture. */
gpumem_status graphs_free_again_in(gpumem_device *device, uint64_t address, uint64_t capture);

/* captured.c: whichever of the two suits a stream of gpumem's. */
gpumem_status captured_free_again(gpumem_device *device, uint64_t address, timeline *user);

/* Drops the arenas of graphs that can no longer be launched. False if there was none. Another graph
 * may name memory that was freed into such an arena, such as a library's workspace. So on a bare
 * stream the arena counts as part of the stream's cache, and serves its next capture. */
bool graphs_collect(gpumem_device *device, trim_reach reach);
void graphs_drop_all(gpumem_device *device);

/* A number that changes whenever a graph of the device gets an arena, or that arena goes. */
uint64_t graphs_count_changes(const gpumem_device *device);

/* Whether that number has changed, once other threads have dropped the arenas that they are
 * collecting. The caller holds no lock. */
bool graphs_have_changed(const gpumem_device *device, uint64_t earlier_count);
bool graphs_exist(const gpumem_device *device);

/* ---- Allocating (choice.c, refill.c, own.c, unpooled.c) ---- */

/* The lane that the stream allocates from, made if need be. `arena` may be NULL. The lane lasts
 * while the caller holds all three. */
gpumem_status stream_lane(gpumem_stream *stream, gpumem_arena *arena, gpumem_pool *pool,
                          lane_purpose purpose, lane **out);

/* Serves the request if that is quick, from the lane's own holes; or leaves *out NULL. */
gpumem_status pool_take(lane *lane, const request *request, range **out);

/* The slow path. A failure's message gives only the cause, for the caller to build on. */
gpumem_status pool_refill(gpumem_stream *stream, lane *lane, const request *request, range **out);

/* The bytes of a host-visible lane's buffers and pending releases, once the finished ones are
 * recycled. `oldest` receives the value at which the oldest release is ready, or 0. */
uint64_t pool_held_bytes(lane *lane, uint64_t *oldest);

/* Signals the lane's stream if its releases since the last such signal add up to `bytes`. */
void pool_signal_releases(lane *lane, uint64_t bytes);

gpumem_status buffer_import(lane *lane, uint64_t handle, uint64_t offset, uint64_t size,
                            void (*release)(void *), void *context, range **out);
gpumem_status buffer_make_empty(lane *lane, range **out);

/* These make a buffer of pages that were received, which counts as an import. The first adds some
 * to a block, which it makes if *received is NULL. Unless the second succeeds, the third follows.
 */
gpumem_status receipt_add(gpumem_pool *pool, const exported_pages *pages, block **received);
gpumem_status receipt_finish(lane *lane, block *received, uint64_t offset, uint64_t size,
                             range **out);
void receipt_abandon(gpumem_pool *pool, block *received);

/* What to do about released buffers with blocks of their own, which no pool recycles. */
typedef enum collection {
    COLLECT_SOME, /* a few looks, whose cost does not depend on how many are pending */
    /* For a wait with a timeout. A driver may wait for the device as it frees a block, so this
     * leaves dedicated ones for later. */
    COLLECT_IMPORTS,
    COLLECT_READY,
    COLLECT_THOROUGHLY /* also waits for the blocks that other threads are freeing */
} collection;

/* Frees those whose work is over, and runs the imports' callbacks. It never waits for a callback
 * that another thread runs. */
void unpooled_collect(gpumem_device *device, collection how);

/* A thread that allocates with a lock held does so between the first two, and runs none of the
 * application's callbacks meanwhile. They nest, and the outermost of the second runs those that are
 * due. It is false if none ran. */
void callbacks_postpone(void);
bool callbacks_resume(gpumem_device *device);
bool callbacks_are_postponed(void);

/* ---- Buffers (buffer.c). A root is an allocation, as opposed to a slice of one. ---- */

static inline range *buffer_root(const range *buffer)
{
    return buffer->state == RANGE_SLICE ? buffer->parent : (range *)buffer;
}

gpumem_pool *buffer_pool(const range *buffer);

/* The timeline of its own stream, or NULL for an empty buffer that belongs to none. */
timeline *buffer_timeline(const range *buffer);

static inline gpumem_device *buffer_device(const range *buffer)
{
    return facts_of(buffer_pool(buffer))->device;
}

static inline gpumem_kind buffer_kind(const range *buffer)
{
    return facts_of(buffer_pool(buffer))->limits->kind;
}

/* Whether the host can map it. */
static inline bool buffer_is_visible(const range *buffer)
{
    return facts_of(buffer_pool(buffer))->limits->is_visible;
}

/* Not for an allocation of size 0, which has none. */
static inline block *buffer_block(const range *buffer)
{
    return block_of(facts_of(buffer_pool(buffer))->ledger, buffer);
}

static inline uint64_t buffer_offset(const range *buffer)
{
    return buffer->address - buffer_block(buffer)->native.address;
}

/* block_open and block_synchronize for a host-visible buffer that is not empty. */
static inline gpumem_status buffer_open(const range *buffer, char **out)
{
    gpumem_status status = block_open(buffer_block(buffer), out);
    if (!status)
        *out += buffer_offset(buffer);
    return status;
}

static inline gpumem_status buffer_synchronize(const range *buffer, uint64_t offset, uint64_t size,
                                               bool flush)
{
    return block_synchronize(buffer_block(buffer), buffer_offset(buffer) + offset, size, flush);
}

/* The slice takes over one of the caller's references to `root`, unless this fails. */
gpumem_status buffer_make_slice(range *root, uint64_t address, uint64_t size, range **out);

/* Turns a record into an empty buffer of no stream, which carries a number of the caller's. */
void buffer_make_streamless(gpumem_device *device, range *record, uint64_t number);
uint64_t buffer_streamless_number(const range *buffer); /* 0 for any other buffer */

/* Moves what a handle stands for to a new record, and returns that; or NULL if the host is out of
 * memory. The old record is the caller's, until it passes it to pool_return_record. */
range *buffer_move_record(range *handle);
void pool_return_record(gpumem_pool *pool, range *record);

/* Records that work on `user` uses the root. If `order`, that timeline is made to wait for the
 * memory's previous tenant too. */
gpumem_status buffer_add_use(range *root, timeline *user, bool order);

/* Holds the memory back until a graph's or an arena's end, which may be NULL. It takes the pin. */
gpumem_status buffer_keep_until(range *root, timeline *end);

/* An end that comes after the capture of the buffer's graph, pinned. NULL if it has no graph, or if
 * the device is frozen, so that no wait for that can end before the capture does. */
timeline *buffer_pin_capture_end(const range *root);

/* Whether a stream is in an arena, which keeps the whole device's timeline where it is. */
bool device_is_frozen(gpumem_device *device);

/* Calls visit(timeline) for its own timeline and each that has used it, until one fails. Nobody
 * else holds the root. */
gpumem_status buffer_visit_timelines(const range *root, gpumem_status (*visit)(timeline *));

/* Has other streams that use new storage wait for the work on its own stream so far. */
void buffer_count_work_as_tenant(range *root);

/* Notes whether queued work may use a host-visible root. */
void buffer_set_exposed(range *root, bool is_exposed);

/* Records a transfer on a host-visible root. False if the host is out of memory. */
bool buffer_add_transfer(range *root, timeline *timeline, uint64_t value, uint64_t start,
                         uint64_t end);

/* The timeline, pinned, and the value of a transfer between two addresses that is not known to be
 * over; or NULL. */
timeline *buffer_pin_transfer(range *root, uint64_t start, uint64_t end, uint64_t *value);

/* Plain data: how often the application has mapped a handle, and all handles of its root. */
typedef struct map_counts {
    uint32_t own;
    uint32_t all;
} map_counts;

/* Adds one map if `change` is 1, or takes back up to -`change` of the handle's own. False if the
 * host is out of memory. */
bool buffer_change_maps(range *buffer, int64_t change, map_counts *out);

/* A root's marks of failed writes. Setting them is false if the host is out of memory. */
struct mark *buffer_marks(range *root);
bool buffer_set_marks(range *root, struct mark *marks);

/* For a handle that nobody else holds. Only a composite buffer has the checking mode's notes. */
size_t buffer_get_tag(const range *buffer, char tag[TAG_LIMIT + 1]);
uint8_t *buffer_checker_notes(range *composite);
bool buffer_may_have_maps_or_marks(const range *buffer);

/* Whether ending the handle may call the driver. */
bool buffer_end_calls_driver(const range *buffer);

/* Ends a handle whose last reference is gone. True if the caller has a hold on the device
 * to drop. */
bool buffer_end(range *buffer);

/* ---- Sending a buffer that lies on pages (sending.c) ---- */

/* Waits for the work on a root's own stream, and on those that have used it. */
gpumem_status buffer_finish_work(range *root);

/* The first gives the pages under it, and counts it as sent. The second takes that count back. */
gpumem_status buffer_begin_sending(range *buffer, page_run *out);
void buffer_undo_sending(range *buffer);

/* ---- Buffers that grow in place, and their slices (growth.c, commit.c). No range is empty. ----
 */

/* `change` receives that of the committed bytes, in which a fall wraps around. A failure's message
 * gives only the cause. */
gpumem_status buffer_commit(range *buffer, uint64_t offset, uint64_t size, uint64_t *change);
gpumem_status buffer_decommit(range *buffer, uint64_t offset, uint64_t size, uint64_t *change);
gpumem_status buffer_check_committed(const range *buffer, uint64_t offset, uint64_t size);

/* Plain data that the recorder keeps for such a buffer. */
typedef struct recorded_buffer {
    uint64_t size;
    uint64_t stream;
} recorded_buffer;

recorded_buffer *buffer_recorder_notes(const range *growing);

/* ---- Buffers that the application holds by their addresses (address.c) ---- */

/* Passes one reference to the table of addresses. */
gpumem_status address_enter(range *root);

/* The root that contains the address, retained. */
gpumem_status address_find(gpumem_device *device, uint64_t address, range **out);

/* Takes the table's reference to the root that starts there, as a buffer of `size` bytes. If the
 * root has fewer, this gives only its size, in `too_small`. */
gpumem_status address_adopt(gpumem_device *device, uint64_t address, uint64_t size, range **out,
                            uint64_t *too_small);

/* The same for a free, after recording a use by `user` unless that is NULL. */
gpumem_status address_take(gpumem_device *device, uint64_t address, timeline *user, range **out);

/* The same for a free on the bare stream in that slot. If the buffer is another stream's or a
 * graph's, this takes nothing and leaves *out NULL. */
gpumem_status address_take_in_slot(gpumem_device *device, uint64_t address, uint64_t slot,
                                   range **out);

/* The same for a free on a bare stream that is making that capture. */
gpumem_status address_take_in_capture(gpumem_stream *stream, void *native, uint64_t capture,
                                      uint64_t address, range **out);

#endif
