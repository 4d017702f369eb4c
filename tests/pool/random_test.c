/* Random calls on several streams that are held and let go. GPUMEM_TEST_SEED picks other calls.
 *
 * Each buffer is marked at spots all over it when it is allocated. Before its release the spots are
 * copied, in stream order and without a wait, to a log that is checked later. So a tenant that runs
 * too early, or two that overlap, show as a wrong byte in the log. */
#include "api/census.h"

#include <stdio.h>
#include <unistd.h>

enum {
    STREAMS = 4,
    SLOTS = 40,
    STEPS = 2500,
    SPOT = 256,
    LOG_SPOTS = 4096,
    /* A call may wait for a held stream at the limit, so gates open by themselves. */
    PATIENCE_MS = 8,
    CLOSING_POLLS = 20000
};

#define SPOT_STRIDE (256 * KIB)

typedef struct tenant {
    gpumem_buffer *buffer; /* an allocation or a slice of one */
    uint64_t size;         /* of the allocation */
    size_t last_user;      /* the stream that has waited for all of its work */
    uint8_t mark;
} tenant;

typedef struct world {
    rig rig;
    uint64_t random;
    uint64_t budget;
    gpumem_stream *streams[STREAMS];
    gate *gates[STREAMS];
    tenant tenants[SLOTS];
    gpumem_buffer *log;
    uint8_t expected[LOG_SPOTS];
    size_t logged;
    uint8_t last_mark;
    unsigned served, refused, stitched;
} world;

static uint64_t roll(world *world, uint64_t limit)
{
    return random_below(&world->random, limit);
}

static void let_go(world *world, size_t stream)
{
    if (world->gates[stream])
        gate_open(world->gates[stream]);
    world->gates[stream] = NULL;
}

static void check_log(world *world)
{
    static uint8_t bytes[LOG_SPOTS * SPOT];
    for (size_t i = 0; i < STREAMS; i++)
        let_go(world, i);
    for (size_t i = 0; i < STREAMS; i++)
        MUST(gpumem_stream_sync(world->streams[i]));
    MUST(gpumem_read(world->rig.stream, bytes, world->log, 0, world->logged * SPOT));
    for (size_t i = 0; i < world->logged * SPOT; i++)
        if (bytes[i] != world->expected[i / SPOT])
            fail_at(HERE, "a buffer marked %u held %u", world->expected[i / SPOT], bytes[i]);
    world->logged = 0;
}

static void order(gpumem_stream *follower, gpumem_stream *leader)
{
    gpumem_fence fence;
    MUST(gpumem_stream_mark(leader, &fence));
    MUST(gpumem_stream_wait(follower, fence));
}

/* Spots lie at both ends and, where there are addresses, on a grid that all buffers share. */
static void visit_spots(world *world, const tenant *tenant, bool marking)
{
    gpumem_stream *stream = world->streams[tenant->last_user];
    uint64_t size = gpumem_buffer_size(tenant->buffer);
    uint64_t address = gpumem_buffer_address(tenant->buffer);
    if (!marking && world->logged + size / SPOT_STRIDE + 3 > LOG_SPOTS)
        check_log(world);
    for (uint64_t offset = 0;;) {
        if (marking) {
            MUST(gpumem_fill(stream, tenant->buffer, offset, tenant->mark, SPOT));
        } else {
            MUST(gpumem_copy(stream, world->log, world->logged * SPOT, tenant->buffer, offset,
                             SPOT));
            world->expected[world->logged++] = tenant->mark;
        }
        if (offset == size - SPOT)
            return;
        offset += SPOT_STRIDE - (address + offset) % SPOT_STRIDE;
        offset = offset < size - SPOT ? offset : size - SPOT;
    }
}

static void mark(world *world, tenant *tenant)
{
    tenant->mark = ++world->last_mark;
    visit_spots(world, tenant, true);
}

static void allocate(world *world, tenant *tenant)
{
    static const uint64_t scales[] = {4 * KIB, 300 * KIB, 3 * MIB, 10 * MIB, 20 * MIB};
    uint64_t size = SPOT + roll(world, scales[roll(world, COUNT(scales))]);
    size_t home = roll(world, STREAMS);
    gpumem_alloc_options options = {.struct_size = sizeof options};
    options.flags |= roll(world, 8) ? 0 : GPUMEM_ALLOC_PERSISTENT;
    options.flags |= roll(world, 25) ? 0 : GPUMEM_ALLOC_DEDICATED;
    options.alignment = roll(world, 8) ? 0 : (uint64_t)1 << roll(world, 23);
    options.tag = roll(world, 8) ? NULL : "tagged";
    /* The first work may be on another stream, which must then wait for the previous tenant. */
    *tenant =
        (struct tenant){.size = size, .last_user = roll(world, 5) ? home : roll(world, STREAMS)};
    gpumem_stream *stream = world->streams[home];
    gpumem_status status = options.flags || options.alignment || options.tag
                               ? gpumem_alloc_with(stream, size, &options, &tenant->buffer)
                               : gpumem_alloc(stream, size, &tenant->buffer);
    if (status) {
        FAILS(OVER_BUDGET, status);
        world->refused++;
        return;
    }
    world->served++;
    BETWEEN(gpumem_buffer_alignment(tenant->buffer), options.alignment, GIB);
    mark(world, tenant);
}

static void release(world *world, tenant *tenant)
{
    visit_spots(world, tenant, false);
    release_all(&tenant->buffer, 1);
}

static void pass_on(world *world, tenant *tenant)
{
    size_t user = roll(world, STREAMS);
    order(world->streams[user], world->streams[tenant->last_user]);
    tenant->last_user = user;
    visit_spots(world, tenant, false);
}

static void narrow(world *world, tenant *tenant)
{
    uint64_t size = gpumem_buffer_size(tenant->buffer);
    uint64_t offset = roll(world, size - SPOT + 1) / 4;
    gpumem_buffer *slice = NULL;
    MUST(gpumem_buffer_slice(tenant->buffer, offset, size - offset, &slice));
    release(world, tenant);
    tenant->buffer = slice;
    mark(world, tenant);
}

/* The old stream is released with its work still queued, and the new one inherits its tenants. */
static void replace_stream(world *world, size_t index)
{
    gpumem_stream *fresh = new_stream(&world->rig);
    order(fresh, world->streams[index]);
    gpumem_stream_release(world->streams[index]);
    world->streams[index] = fresh;
}

static void check_account(world *world)
{
    uint64_t count = 0;
    uint64_t bytes = 0;
    for (const tenant *each = world->tenants; each < world->tenants + SLOTS; each++) {
        count += each->buffer != NULL;
        bytes += each->buffer ? each->size : 0;
    }
    census seen = census_take(&world->rig, GPUMEM_KIND_STORAGE);
    EQUAL(seen.stats.live_count, count);
    EQUAL(seen.stats.live_bytes, bytes);
    AT_MOST(seen.stats.peak_reserved_bytes, world->budget);
    world->stitched += seen.live_ranges > count;
}

static void step(world *world)
{
    tenant *tenant = &world->tenants[roll(world, SLOTS)];
    size_t stream = roll(world, STREAMS);
    uint64_t choice = roll(world, 200);
    if (choice < 8) {
        let_go(world, stream);
        world->gates[stream] = gate_close(world->streams[stream], PATIENCE_MS);
    } else if (choice < 14) {
        let_go(world, stream);
    } else if (choice < 20) {
        let_go(world, stream);
        MUST(gpumem_stream_sync(world->streams[stream]));
    } else if (choice < 22) {
        replace_stream(world, stream);
    } else if (choice < 23) {
        MUST(gpumem_device_trim(world->rig.device));
    } else if (choice < 25) {
        set_budget(&world->rig, 0);
        set_budget(&world->rig, world->budget);
    } else if (!tenant->buffer) {
        allocate(world, tenant);
    } else if (choice < 50) {
        pass_on(world, tenant);
    } else if (choice < 60) {
        narrow(world, tenant);
    } else {
        release(world, tenant);
    }
    check_account(world);
}

/* A replaced stream ends with a signal that no fence names, so syncing its successor does not show
 * that it is over. With `borrow = off` an allocation does not wait for that signal either. */
static void take_whole_budget(world *world, bool pool_waits)
{
    gpumem_buffer *whole = NULL;
    gpumem_status status = gpumem_alloc(world->rig.stream, world->budget, &whole);
    for (int polls = 0; status && !pool_waits && polls < CLOSING_POLLS; polls++) {
        FAILS(OVER_BUDGET, status);
        usleep(1000);
        status = gpumem_alloc(world->rig.stream, world->budget, &whole);
    }
    MUST(status);
    gpumem_buffer_release(whole);
}

static void run(const char *heap, uint64_t budget, const char *settings)
{
    const char *chosen = secure_getenv("GPUMEM_TEST_SEED");
    uint64_t seed = chosen ? strtoull(chosen, NULL, 0) : 1;
    fprintf(stderr, "%s heap within %" PRIu64 " MiB: GPUMEM_TEST_SEED=%" PRIu64 "\n", heap,
            budget / MIB, seed);
    world world = {.rig = rig_open(heap, settings), .random = seed + budget, .budget = budget};
    set_budget(&world.rig, budget);
    world.log = TAKE_WITH(world.rig.stream, LOG_SPOTS * SPOT, .kind = GPUMEM_KIND_PINNED);
    for (size_t i = 0; i < STREAMS; i++)
        world.streams[i] = new_stream(&world.rig);
    for (int i = 0; i < STEPS; i++)
        step(&world);
    for (tenant *each = world.tenants; each < world.tenants + SLOTS; each++)
        if (each->buffer)
            release(&world, each);
    check_log(&world);

    /* Or else the run has missed what it is for. */
    CHECK(world.served > STEPS / 8 && (world.refused || budget >= GIB));
    CHECK(world.stitched || !is_heap(&world.rig, "paged"));
    take_whole_budget(&world, !strstr(settings, "borrow = off"));
    gpumem_buffer_release(world.log);
    for (size_t i = 0; i < STREAMS; i++)
        gpumem_stream_release(world.streams[i]);
    rig_close(&world.rig);
}

static void run_under_each_limit(const char *heap)
{
    run(heap, 71 * MIB, "");
    run(heap, 96 * MIB, "borrow = off\n");
    run(heap, GIB, "slack = 0%\n");
}

PLAIN_TEST(random, paged)
{
    run_under_each_limit("paged");
}

PLAIN_TEST(random, chunked)
{
    run_under_each_limit("chunked");
}

PLAIN_TEST(random, exclusive)
{
    run_under_each_limit("exclusive");
}
