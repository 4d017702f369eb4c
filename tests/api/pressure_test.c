/* Workloads that press on the pool's policies: contention at the limit, creeping sizes, survivors.
 */
#include "api/support.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    RIVALS = 4,
    TURNS = 150
};

typedef struct rivalry {
    rig *rig;
    gpumem_alloc_options options;
    atomic_uint seeds;
    atomic_uint refusals;
} rivalry;

static void *compete(void *context)
{
    rivalry *shared = context;
    uint64_t seed = ++shared->seeds;
    gpumem_stream *stream = NULL;
    shared->refusals += gpumem_stream_create(shared->rig->device, &stream) != GPUMEM_OK;
    for (int turn = 0; turn < TURNS; turn++) {
        gpumem_buffer *buffer = NULL;
        uint64_t size = (2 + 2 * random_below(&seed, 4)) * MIB;
        shared->refusals += gpumem_alloc_with(stream, size, &shared->options, &buffer) ||
                            gpumem_fill(stream, buffer, 0, 1, MIB);
        gpumem_buffer_release(buffer);
    }
    gpumem_stream_release(stream);
    return NULL;
}

/* Each thread holds at most a quarter of the budget, and blocks of one size cannot be in the way.
 */
PLAIN_TEST(pressure, requests_that_fit_are_served_whatever_other_threads_do)
{
    rig own = rig_open("exclusive", "budget = 40M\n[pinned]\nheap = exclusive\nbudget = 40M\n");
    gpumem_alloc_options choices[] = {
        {0}, {.flags = GPUMEM_ALLOC_DEDICATED}, {.kind = GPUMEM_KIND_PINNED}};
    for (size_t i = 0; i < COUNT(choices); i++) {
        rivalry shared = {.rig = &own, .options = choices[i]};
        pthread_t threads[RIVALS];
        for (int k = 0; k < RIVALS; k++)
            CHECK(pthread_create(&threads[k], NULL, compete, &shared) == 0);
        for (int k = 0; k < RIVALS; k++)
            pthread_join(threads[k], NULL);
        EQUAL(shared.refusals, 0);
    }
    rig_close(&own);
}

PLAIN_TEST(pressure, the_host_waits_only_for_as_many_releases_as_it_takes)
{
    need_queues(2);
    rig own = rig_open("auto", "[pinned]\nbudget = 16M\n");
    gpumem_stream *other = new_stream(&own);
    gpumem_buffer *large = TAKE_WITH(own.stream, 14 * MIB, .kind = GPUMEM_KIND_PINNED);
    gpumem_buffer *small = TAKE_WITH(other, 2 * MIB, .kind = GPUMEM_KIND_PINNED);
    gate *long_hold = HOLD(other);
    gate *short_hold = gate_close(own.stream, 50);
    PAINT(other, small, 1);
    PAINT(own.stream, large, 2);
    gpumem_buffer_release(small);
    gpumem_buffer_release(large);
    large = TAKE_WITH(own.stream, 14 * MIB, .kind = GPUMEM_KIND_PINNED);
    CHECK(!gate_open(short_hold));
    LET_GO(long_hold);
    gpumem_buffer_release(large);
    gpumem_stream_release(other);
    rig_close(&own);
}

HEAP_TEST(pressure, a_lowered_budget_binds_memory_that_was_pending)
{
    gpumem_buffer *buffer = TAKE(rig->stream, 64 * MIB);
    gate *gate = HOLD(rig->stream);
    PAINT(rig->stream, buffer, 1);
    gpumem_buffer_release(buffer);
    set_budget(rig, 8 * MIB);
    LET_GO(gate);
    MUST(gpumem_stream_sync(rig->stream));
    FAILS(OVER_BUDGET, gpumem_alloc(rig->stream, 64 * MIB, &buffer));
    gpumem_buffer_release(TAKE(rig->stream, MIB));
    AT_MOST(storage(rig).reserved_bytes, 8 * MIB);
}

/* The application's own staging buffers are no reason for a write to wait. */
PLAIN_TEST(pressure, a_small_staged_write_does_not_wait_behind_released_downloads)
{
    rig own = rig_open("auto", "");
    gpumem_shape shape = {2, 4, GPUMEM_STRATEGY_OPTIMIZED, {4, 5}};
    gpumem_layout layout;
    float values[20] = {0};
    gpumem_buffer *buffers[] = {TAKE(own.stream, 70 * MIB), NULL};
    MUST(gpumem_layout_plan(GPUMEM_POLICY_PITCHED, 256, &shape, 1, &layout, NULL));
    gpumem_buffer_release(TAKE_WITH(own.stream, 70 * MIB, .kind = GPUMEM_KIND_STAGING));
    gate *gate = HOLD(own.stream);
    MUST(gpumem_read_staged(own.stream, buffers[0], 0, 70 * MIB, &buffers[1]));
    gpumem_buffer_release(buffers[1]);
    MUST(gpumem_tensor_write(own.stream, buffers[0], &layout, values));
    LET_GO(gate);
    release_all(buffers, 1);
    rig_close(&own);
}

PLAIN_TEST(pressure, a_device_pointer_is_not_taken_for_host_memory)
{
    need_fake();
    rig own = rig_open("auto", "");
    gpumem_buffer *buffer = TAKE(own.stream, 4 * MIB);
    void *pointer = NULL;
    MUST(gpumem_malloc(own.stream, 4 * MIB, &pointer));
    FAILS(INVALID_ARGUMENT, gpumem_write(own.stream, buffer, 0, pointer, 4 * MIB));
    FAILS(INVALID_ARGUMENT, gpumem_read(own.stream, pointer, buffer, 0, 4 * MIB));
    CONTAINS(gpumem_last_error(), "is device memory");
    MUST(gpumem_free(own.stream, pointer));
    gpumem_buffer_release(buffer);
    rig_close(&own);
}

/* As a key-value cache does that is concatenated at every step. */
PLAIN_TEST(pressure, creeping_sizes_stop_costing_driver_calls)
{
    rig own = rig_open("paged", "");
    gpumem_buffer *caches[4] = {0};
    for (uint64_t step = 1; step <= 1500; step++) {
        for (size_t i = 0; i < COUNT(caches); i++) {
            gpumem_buffer *longer = TAKE(own.stream, step * 100000);
            gpumem_buffer_release(caches[i]);
            caches[i] = longer;
        }
    }
    gpumem_stats stats = storage(&own);
    AT_MOST(stats.driver_call_count, 4000);
    AT_MOST(stats.peak_reserved_bytes, stats.peak_live_bytes * 3 / 2);
    release_all(caches, COUNT(caches));
    rig_close(&own);
}

PLAIN_TEST(pressure, small_survivors_share_their_pages)
{
    rig own = rig_open("paged", "");
    gpumem_buffer *temporaries[100];
    gpumem_buffer *survivors[COUNT(temporaries)];
    warm_up(own.stream, 2 * GIB);
    for (size_t i = 0; i < COUNT(temporaries); i++) {
        temporaries[i] = TAKE(own.stream, 16 * MIB);
        survivors[i] = TAKE(own.stream, 256);
    }
    release_all(temporaries, COUNT(temporaries));
    MUST(gpumem_device_trim(own.device));
    AT_MOST(storage(&own).reserved_bytes, 16 * MIB);
    release_all(survivors, COUNT(survivors));
    rig_close(&own);
}

PLAIN_TEST(pressure, an_alignment_that_is_met_anyway_costs_nothing)
{
    rig own = rig_open("paged", "budget = 64M\n");
    gpumem_buffer_release(TAKE_WITH(own.stream, 64 * MIB, .alignment = 64 * KIB));
    rig_close(&own);
}

typedef struct hopeless {
    gpumem_stream *stream;
    pthread_t thread;
    gpumem_status status;
} hopeless;

static void *ask_in_vain(void *argument)
{
    hopeless *self = argument;
    gpumem_buffer *buffer = NULL;
    self->status = gpumem_alloc(self->stream, 6 * MIB, &buffer);
    gpumem_buffer_release(buffer);
    return NULL;
}

/* Each borrowing leaves the memory pending on the borrower, which gives the others something to
 * wait for and to borrow in their turn. */
PLAIN_TEST(pressure, threads_do_not_pass_useless_memory_round_for_ever)
{
    need_queues(10);
    rig rig = rig_open("chunked", "budget = 16 MiB\nborrow = on\n");
    warm_up(rig.stream, 16 * MIB);
    gpumem_buffer *buffers[4];
    for (size_t i = 0; i < COUNT(buffers); i++)
        buffers[i] = TAKE(rig.stream, 4 * MIB);
    gpumem_stream *bystander = new_stream(&rig);
    hopeless threads[8];
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i].stream = new_stream(&rig);
    gate *gate = HOLD(rig.stream);
    PAINT(rig.stream, buffers[0], 1);
    release_all(&buffers[0], 1);
    release_all(&buffers[2], 1);
    for (size_t i = 0; i < COUNT(threads); i++)
        EQUAL(pthread_create(&threads[i].thread, NULL, ask_in_vain, &threads[i]), 0);
    /* Any work that completes wakes them for another try. */
    for (int i = 0; i < 50; i++) {
        usleep(2000);
        MUST(gpumem_stream_sync(bystander));
    }
    gpumem_fence fence;
    uint64_t signals = 0;
    LET_GO(gate);
    for (size_t i = 0; i < COUNT(threads); i++) {
        pthread_join(threads[i].thread, NULL);
        EQUAL(threads[i].status, GPUMEM_ERROR_OVER_BUDGET);
        MUST(gpumem_stream_mark(threads[i].stream, &fence));
        signals += fence.value;
        gpumem_stream_release(threads[i].stream);
    }
    AT_MOST(signals, 8 * COUNT(threads));
    gpumem_stream_release(bystander);
    release_all(buffers, COUNT(buffers));
    rig_close(&rig);
}

typedef struct bystander {
    gpumem_stream *stream;
    atomic_bool finished;
    atomic_uint syncs;
} bystander;

static void *keep_syncing(void *argument)
{
    bystander *self = argument;
    while (!self->finished)
        self->syncs += gpumem_stream_sync(self->stream) == GPUMEM_OK;
    return NULL;
}

/* Enough is free, but in two pieces. Each try asks the driver for a block. */
PLAIN_TEST(pressure, work_that_frees_nothing_earns_no_further_try)
{
    need_fake();
    rig rig = rig_open("chunked", "");
    fake->set_capacity(0, 16 * MIB);
    warm_up(rig.stream, 16 * MIB);
    gpumem_buffer *buffers[4];
    for (size_t i = 0; i < COUNT(buffers); i++)
        buffers[i] = TAKE(rig.stream, 4 * MIB);
    release_all(&buffers[0], 1);
    release_all(&buffers[2], 1);
    MUST(gpumem_stream_sync(rig.stream));
    bystander other = {.stream = new_stream(&rig)};
    pthread_t thread;
    EQUAL(pthread_create(&thread, NULL, keep_syncing, &other), 0);
    uint64_t most_calls = 0;
    for (int i = 0; i < 200 || other.syncs < 20000; i++) {
        uint64_t before = storage(&rig).driver_call_count;
        FAILS(OUT_OF_MEMORY, gpumem_alloc(rig.stream, 6 * MIB, &buffers[0]));
        uint64_t calls = storage(&rig).driver_call_count - before;
        most_calls = calls > most_calls ? calls : most_calls;
    }
    other.finished = true;
    pthread_join(thread, NULL);
    AT_MOST(most_calls, 12);
    gpumem_stream_release(other.stream);
    release_all(buffers, COUNT(buffers));
    rig_close(&rig);
}

static void *trim_device(void *device)
{
    gpumem_device_trim(device);
    return NULL;
}

static void *open_later(void *gate)
{
    usleep(700000);
    gate_open(gate);
    return NULL;
}

/* A driver's free waits for the whole device, and its bytes count until it returns. */
PLAIN_TEST(pressure, a_slow_free_on_another_thread_is_waited_for)
{
    need_fake();
    rig rig = rig_open("exclusive", "budget = 8 MiB\n");
    gpumem_stream *busy = new_stream(&rig);
    warm_up(rig.stream, 8 * MIB);
    MUST(gpumem_stream_sync(rig.stream));
    fake->make_frees_wait();
    gate *gate = HOLD(busy);
    pthread_t threads[2];
    EQUAL(pthread_create(&threads[0], NULL, trim_device, rig.device), 0);
    fake_await_waiters(fake, 1);
    EQUAL(pthread_create(&threads[1], NULL, open_later, gate), 0);
    gpumem_buffer_release(TAKE(rig.stream, 8 * MIB));
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    gpumem_stream_release(busy);
    rig_close(&rig);
}

/* With many of them pending, an ordinary slow allocation does not look for those that are over. */
PLAIN_TEST(pressure, finished_dedicated_buffers_make_room)
{
    need_queues(2);
    rig rig = rig_open("exclusive", "");
    gpumem_buffer *buffers[80];
    for (size_t i = 0; i < COUNT(buffers); i++)
        buffers[i] = TAKE_WITH(rig.stream, 2 * MIB, .flags = GPUMEM_ALLOC_DEDICATED);
    gpumem_stream *other = new_stream(&rig);
    set_budget(&rig, COUNT(buffers) * 2 * MIB);
    gate *gate = HOLD(rig.stream);
    PAINT(rig.stream, buffers[0], 1);
    release_all(buffers, COUNT(buffers));
    MUST(gpumem_stream_sync(other));
    LET_GO(gate);
    gpumem_fence end;
    MUST(gpumem_stream_mark(rig.stream, &end));
    MUST(gpumem_fence_wait(end, GPUMEM_FOREVER));
    gpumem_buffer_release(TAKE(other, 2 * MIB));
    gpumem_stream_release(other);
    rig_close(&rig);
}
