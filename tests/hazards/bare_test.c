/* Hazards 27 and 28: allocating on streams that gpumem has not wrapped. */
#include "hazards/bare.h"

#include <pthread.h>
#include <unistd.h>

static bool has_fence(void)
{
    return strcmp(backend_name(), "hip") != 0;
}

static uint64_t cycle_on(const rig *rig, gpumem_stream *stream)
{
    return cycle(rig, gpumem_stream_native(stream), SIZE);
}

HEAP_TEST(bare, freed_memory_waits_for_streams_that_never_allocated)
{
    streams on = open_streams(rig);
    gate *gate = HOLD(on.reader);
    uint64_t freed = cycle_on(rig, on.home);
    EQUAL(cycle_on(rig, on.home), freed);
    void *taken = take_on(rig, gpumem_stream_native(on.taker), SIZE);
    gpumem_buffer *wrapped = TAKE(on.taker, SIZE);
    CHECK(are_apart((uintptr_t)taken, freed) && are_apart(gpumem_buffer_address(wrapped), freed));
    LET_GO(gate);

    MUST(gpumem_stream_sync(on.reader));
    usleep(200000); /* the fence ends a moment after the last stream that it covers */
    uint64_t reserved = storage(rig).reserved_bytes;
    cycle_on(rig, on.reader);
    EQUAL(storage(rig).reserved_bytes == reserved, has_fence());
    gpumem_buffer_release(wrapped);
    MUST(gpumem_free_on(rig->device, gpumem_stream_native(on.taker), taken));
    close_streams(&on);
}

HEAP_TEST(bare, clients_share_no_cache)
{
    streams on = open_streams(rig);
    gate *gate = HOLD(on.reader);
    uint64_t addresses[4];
    for (size_t i = 0; i < COUNT(addresses); i++) {
        gpumem_buffer *buffer = NULL;
        gpumem_alloc_options options = {.struct_size = sizeof options, .client = 1 + i % 2};
        MUST(gpumem_alloc_on(rig->device, NULL, SIZE, &options, &buffer));
        addresses[i] = gpumem_buffer_address(buffer);
        gpumem_buffer_release(buffer);
    }
    LET_GO(gate);
    CHECK(are_apart(addresses[0], addresses[1]));
    CHECK(addresses[2] == addresses[0] && addresses[3] == addresses[1]);
    close_streams(&on);
}

HEAP_TEST(bare, a_free_elsewhere_and_a_use_anywhere_hold_the_home_stream_off)
{
    streams on = open_streams(rig);
    void *pointer = take_on(rig, gpumem_stream_native(on.home), SIZE);
    gpumem_buffer *buffer = TAKE(on.home, SIZE);
    uint64_t used = gpumem_buffer_address(buffer);
    MUST(gpumem_buffer_record_use_anywhere(buffer));
    gate *gate = HOLD(on.reader);
    MUST(gpumem_free_on(rig->device, gpumem_stream_native(on.reader), pointer));
    gpumem_buffer_release(buffer);
    CHECK(are_apart(cycle_on(rig, on.home), (uintptr_t)pointer));
    buffer = TAKE(on.home, SIZE);
    CHECK(are_apart(gpumem_buffer_address(buffer), used));
    LET_GO(gate);
    gpumem_buffer_release(buffer);
    close_streams(&on);
}

HEAP_TEST(bare, the_limit_a_trim_and_a_sync_wait_for_every_stream)
{
    streams on = open_streams(rig);
    set_budget(rig, SIZE);
    for (int way = 0; way < 3; way++) {
        cycle_on(rig, on.home);
        gate *gate = gate_close(on.reader, 50);
        if (way == 0)
            cycle_on(rig, on.taker);
        else
            MUST(way == 1 ? gpumem_device_trim(rig->device) : gpumem_device_sync(rig->device));
        CHECK(!gate_open(gate));
    }
    close_streams(&on);
}

PLAIN_TEST(bare, a_pointer_keeps_its_device_open)
{
    rig rig = rig_open_by_name("auto", "");
    streams on = open_streams(&rig);
    close_streams(&on);
    gpumem_buffer *buffer = NULL;
    void *pointer = take_on(&rig, NULL, KIB);
    MUST(gpumem_alloc_on(rig.device, NULL, KIB, NULL, &buffer));
    gpumem_stream_release(rig.stream);
    gpumem_device_release(rig.device);
    MUST(gpumem_device_open(rig.runtime, backend_name(), &rig.device));
    CHECK(rig.device == gpumem_buffer_device(buffer));
    MUST(gpumem_free_on(rig.device, NULL, pointer));
    gpumem_buffer_release(buffer);
    rig.stream = new_stream(&rig);
    rig_close(&rig);
}

PLAIN_TEST(bare, options_work_and_bad_arguments_name_their_cause)
{
    rig rig = rig_open("auto", "[runtime]\ncheck = on\n");
    streams on = open_streams(&rig);
    void *pointer = &rig;
    gpumem_buffer *buffer = NULL;
    MUST(gpumem_malloc_on(rig.device, NULL, 0, 0, &pointer));
    CHECK(!pointer);
    MUST(gpumem_free_on(rig.device, NULL, NULL));
    MUST(gpumem_malloc_on(rig.device, NULL, 1, MIB, &pointer));
    EQUAL((uintptr_t)pointer % MIB, 0);
    MUST(gpumem_free_on(rig.device, NULL, pointer));
    FAILS(NOT_FOUND, gpumem_free_on(rig.device, NULL, pointer));
    FAILS(INVALID_ARGUMENT, gpumem_malloc_on(rig.device, NULL, 1, 3, &pointer));
    CONTAINS(gpumem_last_error(), "power of two");
    FAILS(INVALID_ARGUMENT, gpumem_malloc_on(NULL, NULL, 1, 0, &pointer));
    FAILS(TOO_BIG, gpumem_malloc_on(rig.device, NULL, UINT64_MAX, 0, &pointer));

    gpumem_alloc_options options = {.struct_size = sizeof options, .flags = GPUMEM_ALLOC_ZEROED};
    FAILS(UNSUPPORTED, gpumem_alloc_on(rig.device, NULL, 1, &options, &buffer));
    options.kind = GPUMEM_KIND_PINNED;
    MUST(gpumem_alloc_on(rig.device, NULL, KIB, &options, &buffer));
    HOLDS(rig.stream, buffer, 0);
    gpumem_buffer_release(buffer);
    MUST(gpumem_alloc_on(rig.device, NULL, KIB, NULL, &buffer));
    HOLDS(rig.stream, buffer, 0xFF);
    gpumem_buffer_release(buffer);
    close_streams(&on);
    rig_close(&rig);
}

PLAIN_TEST(bare, a_destroyed_streams_successor_does_not_get_its_pending_memory)
{
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    void *native = native_stream_create();
    void *kept = take_on(&rig, native, SIZE);
    uint64_t freed = cycle(&rig, native, SIZE);
    gate *gate = hold_bare(&rig, native);
    native_stream_destroy(native);

    void *successor = native_stream_create();
    uint64_t first = cycle(&rig, successor, SIZE);
    MUST(gpumem_free_on(rig.device, native, kept));
    void *second = take_on(&rig, successor, SIZE);
    uint64_t third = cycle(&rig, successor, SIZE);
    LET_GO(gate);
    CHECK(are_apart(first, freed) && are_apart(third, freed));
    CHECK(are_apart((uintptr_t)second, (uintptr_t)kept) && are_apart(third, (uintptr_t)kept));
    native_stream_destroy(successor);
    MUST(gpumem_free_on(rig.device, successor, second));
    MUST(gpumem_device_trim(rig.device));
    rig_close(&rig);
}

/* Each request keeps a small result, as a server's does. Without a fence each handle keeps what was
 * freed on it, and the driver chooses among how many handles it goes round. */
PLAIN_TEST(bare, a_stream_for_each_request_takes_bounded_memory)
{
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    void *results[300];
    void *natives[2 * COUNT(results)];
    size_t made = 0;
    for (int after_a_graph = 0; after_a_graph < 2; after_a_graph++) {
        for (size_t i = 0; i < COUNT(results); i++) {
            void *native = natives[made++] = native_stream_create();
            cycle(&rig, native, SIZE);
            results[i] = take_on(&rig, native, KIB);
            native_stream_destroy(native);
        }
        uint64_t kept = has_fence() && !after_a_graph ? 4 : 3 * count_distinct(natives, made);
        AT_MOST(storage(&rig).reserved_bytes, (kept + (after_a_graph ? 80 : 0)) * SIZE);
        for (size_t i = 0; i < COUNT(results); i++)
            MUST(gpumem_free_on(rig.device, NULL, results[i]));
        make_a_graph();
    }
    rig_close(&rig);
}

PLAIN_TEST(bare, a_streams_chunks_do_not_grow_with_what_the_others_keep)
{
    need_cuda_or_hip();
    rig rig = rig_open("chunked", "");
    make_a_graph();
    void *natives[8];
    for (size_t i = 0; i < COUNT(natives); i++)
        cycle(&rig, natives[i] = native_stream_create(), SIZE);
    EQUAL(storage(&rig).reserved_bytes, COUNT(natives) * SIZE);
    for (size_t i = 0; i < COUNT(natives); i++)
        native_stream_destroy(natives[i]);
    rig_close(&rig);
}

/* The held stream stands for a kernel that never ends, and has nothing to do with this memory. */
PLAIN_TEST(bare, pinned_memory_and_a_free_elsewhere_wait_for_one_stream_alone)
{
    rig rig = rig_open("auto", "");
    streams on = open_streams(&rig);
    void *home = gpumem_stream_native(on.home);
    void *taker = gpumem_stream_native(on.taker);
    cycle_for(&rig, home, GPUMEM_KIND_PINNED, 0);
    gate *gate = HOLD(on.reader);
    for (int i = 0; i < 100; i++) {
        cycle_for(&rig, home, GPUMEM_KIND_PINNED, 0);
        MUST(gpumem_free_on(rig.device, taker, take_on(&rig, home, SIZE)));
    }
    LET_GO(gate);
    AT_MOST(storage(&rig).reserved_bytes, 2 * SIZE);
    AT_MOST(stats_of(&rig, GPUMEM_KIND_PINNED).reserved_bytes, 2 * SIZE);

    gate = HOLD(on.home);
    uint64_t pending = cycle_for(&rig, home, GPUMEM_KIND_PINNED, 0);
    CHECK(are_apart(cycle_for(&rig, home, GPUMEM_KIND_PINNED, 0), pending));
    CHECK(are_apart(cycle_for(&rig, taker, GPUMEM_KIND_PINNED, 0), pending));
    LET_GO(gate);
    close_streams(&on);
    rig_close(&rig);
}

HEAP_TEST(bare, after_a_graph_one_clients_trim_spares_anothers_cache)
{
    need_cuda_or_hip();
    make_a_graph();
    uint64_t named = cycle_for(rig, NULL, GPUMEM_KIND_STORAGE, 1);
    cycle_for(rig, NULL, GPUMEM_KIND_STORAGE, 2);
    MUST(gpumem_device_trim_for(rig->device, 2));
    EQUAL(storage(rig).reserved_bytes, SIZE);
    EQUAL(cycle_for(rig, NULL, GPUMEM_KIND_STORAGE, 1), named);
    cycle_for(rig, NULL, GPUMEM_KIND_PINNED, 1);
    MUST(gpumem_device_trim_for(rig->device, 1));
    EQUAL(storage(rig).reserved_bytes, 0);
    BETWEEN(stats_of(rig, GPUMEM_KIND_PINNED).reserved_bytes, SIZE, UINT64_MAX);
}

/* A later graph may name what was freed into the first one's memory. The fake says at once that a
 * graph is gone. */
HEAP_TEST(bare_fake, a_gone_graphs_memory_serves_only_its_streams_next_capture)
{
    need_fake();
    need_cuda_or_hip();
    streams on = open_streams(rig);
    void *native = gpumem_stream_native(on.home);
    uint64_t first = 0;
    native_context_enter(0);
    for (int i = 0; i < 100; i++) {
        DRIVER(begin, native, MODE_RELAXED);
        uint64_t scratch = cycle(rig, native, SIZE);
        DRIVER(destroy_executable, finish_capture(native));
        first = first ? first : scratch;
        EQUAL(scratch, first);
        MUST(gpumem_device_sync(rig->device));
        CHECK(i || are_apart(cycle_on(rig, on.taker), first));
    }
    native_context_leave(0);
    close_streams(&on);
}

PLAIN_TEST(bare, hundreds_of_live_streams_take_turns)
{
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    void *natives[400];
    void *kept[COUNT(natives)];
    for (size_t i = 0; i < COUNT(natives); i++)
        natives[i] = native_stream_create();
    for (size_t i = 0; i < 2 * COUNT(natives); i++) {
        size_t nth = i % COUNT(natives);
        cycle(&rig, natives[nth], MIB);
        if (i == nth)
            kept[nth] = nth % 8 ? NULL : take_on(&rig, natives[nth], KIB);
        else
            MUST(gpumem_free_on(rig.device, natives[nth], kept[nth]));
    }
    if (has_fence())
        AT_MOST(storage(&rig).reserved_bytes, 100 * MIB);
    for (size_t i = 0; i < COUNT(natives); i++)
        native_stream_destroy(natives[i]);
    rig_close(&rig);
}

/* The graph may name the freed memory, as it does a cuBLAS workspace. */
HEAP_TEST(bare, after_a_graph_a_stream_keeps_its_memory_until_the_limit)
{
    need_cuda_or_hip();
    streams on = open_streams(rig);
    void *workspace = take_on(rig, gpumem_stream_native(on.home), SIZE);
    make_a_graph();
    MUST(gpumem_free_on(rig->device, gpumem_stream_native(on.home), workspace));
    MUST(gpumem_device_sync(rig->device));
    void *taken = take_on(rig, gpumem_stream_native(on.taker), SIZE);
    CHECK(are_apart((uintptr_t)taken, (uintptr_t)workspace));
    set_budget(rig, storage(rig).reserved_bytes);
    cycle_on(rig, on.taker);
    MUST(gpumem_free_on(rig->device, gpumem_stream_native(on.taker), taken));
    close_streams(&on);
}

PLAIN_TEST(bare, what_a_stream_keeps_for_a_graph_wakes_again_unless_there_is_no_room)
{
    need_cuda_or_hip();
    rig rig = rig_open("paged", "");
    void *native = gpumem_stream_native(rig.stream);
    void *live = take_on(&rig, native, SIZE);
    make_a_graph();
    cycle(&rig, native, SIZE);
    for (uint64_t sizes = 2; sizes; sizes--) {
        MUST(gpumem_device_sleep(rig.device, GPUMEM_SLEEP_KEEP));
        EQUAL(storage(&rig).reserved_bytes, 0);
        set_budget(&rig, sizes * SIZE);
        MUST(gpumem_device_wake(rig.device));
        EQUAL(storage(&rig).reserved_bytes, sizes * SIZE);
    }
    MUST(gpumem_free_on(rig.device, native, live));
    rig_close(&rig);
}

static void spare_a_capture(int mode)
{
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    streams on = open_streams(&rig);
    void *native = native_stream_create();
    cycle_on(&rig, on.home);
    cycle_on(&rig, on.taker);
    native_context_enter(0);
    DRIVER(begin, native, mode);
    cycle_on(&rig, on.reader);
    MUST(gpumem_device_sync(rig.device));
    MUST(gpumem_device_trim(rig.device));
    EQUAL(storage(&rig).reserved_bytes, 0);
    DRIVER(destroy_executable, finish_capture(native));
    native_context_leave(0);
    native_stream_destroy(native);
    close_streams(&on);
    rig_close(&rig);
}

/* Only a process's first capture finds gpumem still making fences, hence two tests. */
PLAIN_TEST(bare, a_capture_that_gpumem_knows_nothing_of_stays_valid)
{
    spare_a_capture(MODE_GLOBAL);
}

PLAIN_TEST(bare, so_does_a_relaxed_one)
{
    spare_a_capture(MODE_RELAXED);
}

HEAP_TEST(bare, a_graph_keeps_what_is_allocated_while_it_is_captured)
{
    need_cuda_or_hip();
    void *native = native_stream_create();
    uint64_t cached = cycle(rig, native, SIZE);
    native_context_enter(0);
    DRIVER(begin, native, MODE_GLOBAL);
    uint64_t scratch = cycle(rig, native, SIZE);
    EQUAL(cycle(rig, native, SIZE), scratch);
    kernel_copy(native, scratch, scratch + KIB, KIB);
    void *graph = finish_capture(native);
    CHECK(are_apart(scratch, cached));
    MUST(gpumem_device_trim(rig->device));
    CHECK(are_apart(cycle(rig, native, SIZE), scratch));
    DRIVER(launch, graph, native);
    DRIVER(destroy_executable, graph);
    DRIVER(sync_stream, native);
    native_context_leave(0);
    native_stream_destroy(native);
    await_no_memory(rig);
}

/* Views that a graph may name cannot be unmapped, so the pool must stop making new ones. */
PLAIN_TEST(bare, after_a_graph_address_space_stays_bounded)
{
    need_cuda_or_hip();
    rig rig = rig_open("paged", "");
    make_a_graph();
    void *pointers[24] = {0};
    unsigned seed = 1;
    uint64_t first = 0;
    for (int step = 0; step < 20000; step++) {
        void **slot = &pointers[(size_t)rand_r(&seed) % COUNT(pointers)];
        MUST(gpumem_free_on(rig.device, NULL, *slot));
        *slot = take_on(&rig, NULL, (4 + (uint64_t)rand_r(&seed) % 60) * MIB);
        first = first ? first : storage(&rig).address_bytes;
    }
    AT_MOST(storage(&rig).address_bytes - first, 256 * (80 * MIB));
    AT_MOST(storage(&rig).reserved_bytes, 3 * storage(&rig).peak_live_bytes / 2);
    for (size_t i = 0; i < COUNT(pointers); i++)
        MUST(gpumem_free_on(rig.device, NULL, pointers[i]));
    rig_close(&rig);
}

/* A stream that is released while it captures leaves its work to its device's timeline. This gives
 * a second device's buffer that such a stream has used, and holds that stream if `gate` is set. */
static gpumem_buffer *use_from_a_capture(const rig *rig, gpumem_device **other, gate **gate)
{
    gpumem_stream *user = NULL;
    gpumem_buffer *buffer = NULL;
    MUST(gpumem_device_open(rig->runtime, has_fence() ? "cuda:1" : "hip:1", other));
    MUST(gpumem_alloc_on(*other, NULL, SIZE, NULL, &buffer));
    void *native = native_stream_create();
    MUST(gpumem_stream_wrap(rig->device, native, &user));
    MUST(gpumem_buffer_record_use(buffer, user));
    if (gate)
        *gate = HOLD(user);
    native_context_enter(0);
    DRIVER(begin, native, MODE_RELAXED);
    gpumem_stream_release(user);
    DRIVER(destroy_executable, finish_capture(native));
    native_context_leave(0);
    native_stream_destroy(native);
    return buffer;
}

/* In this test and the next, a sanitizer notices if the closed device is still read. */
PLAIN_TEST(two_gpus, a_buffer_outlives_the_device_of_a_user_that_was_released_in_a_capture)
{
    need_fake();
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    gpumem_device *other = NULL;
    gpumem_buffer *buffer = use_from_a_capture(&rig, &other, NULL);
    uint64_t address = gpumem_buffer_address(buffer);
    gpumem_stream_release(rig.stream);
    gpumem_device_release(rig.device);

    gpumem_buffer_release(buffer);
    rig.device = other;
    rig.stream = new_stream(&rig);
    EQUAL(cycle(&rig, NULL, SIZE), address);
    rig_close(&rig);
}

static void *trim_device(void *device)
{
    MUST(gpumem_device_trim(device));
    return NULL;
}

static void *let_two_waiters_go(void *gate)
{
    fake_await_waiters(fake, 2);
    LET_GO(gate);
    return NULL;
}

PLAIN_TEST(two_gpus, a_device_may_close_while_the_others_trim_waits_for_it)
{
    need_fake();
    need_busy_destruction();
    for (int i = 0; i < 300; i++) {
        rig rig = rig_open("auto", "");
        gpumem_device *other = NULL;
        gate *gate = NULL;
        pthread_t trimmer;
        pthread_t opener;
        gpumem_buffer_release(use_from_a_capture(&rig, &other, &gate));
        CHECK(pthread_create(&trimmer, NULL, trim_device, other) == 0);
        fake_await_waiters(fake, 1);
        CHECK(pthread_create(&opener, NULL, let_two_waiters_go, gate) == 0);
        gpumem_stream_release(rig.stream);
        gpumem_device_release(rig.device);
        pthread_join(opener, NULL);
        pthread_join(trimmer, NULL);
        rig.device = other;
        rig.stream = new_stream(&rig);
        EQUAL(storage(&rig).reserved_bytes, 0);
        rig_close(&rig);
    }
}

/* Its streams may read this one's memory, and no fence covers them. */
PLAIN_TEST(two_gpus, a_bare_stream_keeps_its_memory)
{
    need_fake();
    rig rig = rig_open("auto", "");
    streams on = open_streams(&rig);
    gpumem_device *other = NULL;
    MUST(gpumem_device_open(rig.runtime, has_fence() ? "cuda:1" : "hip:1", &other));
    CHECK(are_apart(cycle_on(&rig, on.home), cycle_on(&rig, on.taker)));
    gpumem_device_release(other);
    close_streams(&on);
    rig_close(&rig);
}
