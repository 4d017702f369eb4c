/* Hazard 36: the memory that a bare stream's graphs leave to its later ones. */
#include "hazards/bare.h"

/* Captures a graph whose one temporary has that size. */
static void *capture_temporary(const rig *rig, void *native, uint64_t size)
{
    DRIVER(begin, native, MODE_GLOBAL);
    cycle(rig, native, size);
    return finish_capture(native);
}

/* Each step throws a large graph away and keeps a small one. The large memory is a temporary, or an
 * output that is freed only after the small graph was captured. */
HEAP_TEST(bare, a_small_graph_does_not_keep_the_memory_of_a_large_one_that_is_gone)
{
    need_cuda_or_hip();
    void *native = native_stream_create();
    void *kept[40];
    native_context_enter(0);
    for (size_t i = 0; i < COUNT(kept); i++) {
        void *output = i % 2 ? capture_output(rig, native, 8 * SIZE) : NULL;
        if (!output)
            DRIVER(destroy_executable, capture_temporary(rig, native, 8 * SIZE));
        await_notice();
        kept[i] = capture_temporary(rig, native, KIB);
        MUST(gpumem_free_on(rig->device, native, output));
        DRIVER(sync_stream, native);
    }
    AT_MOST(storage(rig).peak_reserved_bytes, 32 * SIZE);
    for (size_t i = 0; i < COUNT(kept); i++)
        DRIVER(destroy_executable, kept[i]);
    native_context_leave(0);
    native_stream_destroy(native);
    await_no_memory(rig);
}

HEAP_TEST(bare, the_limit_and_a_trim_take_only_what_a_graph_inherited_and_did_not_use)
{
    need_cuda_or_hip();
    void *native = native_stream_create();
    set_budget(rig, 12 * SIZE);
    native_context_enter(0);
    for (int trims = 0; trims < 2; trims++) {
        DRIVER(destroy_executable, capture_temporary(rig, native, 8 * SIZE));
        await_notice();
        DRIVER(begin, native, MODE_GLOBAL);
        uint64_t scratch = cycle(rig, native, KIB);
        kernel_copy(native, scratch, scratch + KIB / 2, KIB / 2);
        void *graph = finish_capture(native);
        if (trims) {
            MUST(gpumem_device_trim(rig->device));
            AT_MOST(storage(rig).reserved_bytes, is_heap(rig, "chunked") ? 8 * SIZE : SIZE);
        }
        uint64_t taken = cycle(rig, NULL, 7 * SIZE);
        CHECK(scratch < taken || scratch >= taken + 7 * SIZE);
        DRIVER(launch, graph, native);
        DRIVER(destroy_executable, graph);
        DRIVER(sync_stream, native);
        await_no_memory(rig);
    }
    native_context_leave(0);
    native_stream_destroy(native);
}

/* The sizes change from step to step, and so do the holes that the next graph finds. */
HEAP_TEST(bare_fake, graphs_of_changing_sizes_do_not_make_the_pool_creep)
{
    need_fake();
    need_cuda_or_hip();
    void *native = native_stream_create();
    uint64_t seed = 1;
    native_context_enter(0);
    for (int i = 0; i < 1500; i++) {
        void *live[4] = {0};
        DRIVER(begin, native, MODE_GLOBAL);
        for (size_t k = 0; k < 6 * COUNT(live); k++) {
            seed = seed * 6364136223846793005 + 1442695040888963407;
            void **slot = &live[(seed >> 20) % COUNT(live)];
            MUST(gpumem_free_on(rig->device, native, *slot));
            *slot = take_on(rig, native, 1 + ((seed >> 32) % (4 * SIZE) >> (seed >> 61)));
        }
        DRIVER(destroy_executable, finish_capture(native));
        for (size_t k = 0; k < COUNT(live); k++)
            MUST(gpumem_free_on(rig->device, native, live[k]));
        DRIVER(sync_stream, native);
    }
    uint64_t quarters = is_heap(rig, "paged") ? 5 : is_heap(rig, "chunked") ? 10 : 32;
    AT_MOST(storage(rig).peak_reserved_bytes, storage(rig).peak_live_bytes * quarters / 4);
    native_context_leave(0);
    native_stream_destroy(native);
    await_no_memory(rig);
}

/* The origin lasts. Each step has a new branch, which allocates the output and gives no notice. */
PLAIN_TEST(bare_fake, a_branch_for_each_step_takes_bounded_memory)
{
    need_fake();
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    void *origin = native_stream_create();
    for (int i = 0; i < 400; i++) {
        void *branch = native_stream_create();
        native_context_enter(0);
        DRIVER(begin, origin, MODE_GLOBAL);
        cycle(&rig, origin, KIB);
        order_behind(branch, origin);
        void *output = take_on(&rig, branch, SIZE);
        order_behind(origin, branch);
        DRIVER(destroy_executable, finish_capture(origin));
        MUST(gpumem_free_on(rig.device, branch, output));
        DRIVER(sync_stream, branch);
        native_context_leave(0);
        native_stream_destroy(branch);
    }
    AT_MOST(storage(&rig).peak_reserved_bytes, 2 * SIZE);
    native_stream_destroy(origin);
    await_no_memory(&rig);
    rig_close(&rig);
}

static gpumem_buffer *capture_buffer(const rig *rig, void *native, uint64_t client)
{
    native_context_enter(0);
    DRIVER(begin, native, MODE_RELAXED);
    gpumem_buffer *output = take_for(rig, native, GPUMEM_KIND_STORAGE, client);
    DRIVER(destroy_executable, finish_capture(native));
    native_context_leave(0);
    await_notice();
    return output;
}

/* The later graph may be launched on another stream. Only a library's cache takes that risk. */
PLAIN_TEST(bare, a_later_graph_does_not_get_a_released_buffer_that_is_still_read)
{
    need_cuda_or_hip();
    for (uint64_t client = 0; client < 2; client++) {
        rig rig = rig_open("auto", "");
        void *native = native_stream_create();
        gpumem_buffer *output = capture_buffer(&rig, native, client);
        uint64_t address = gpumem_buffer_address(output);
        gate *gate = hold_bare(&rig, native);
        gpumem_buffer_release(output);
        output = capture_buffer(&rig, native, client);
        EQUAL(are_apart(gpumem_buffer_address(output), address), client == 0);
        LET_GO(gate);
        gpumem_buffer_release(output);
        native_stream_destroy(native);
        await_no_memory(&rig);
        rig_close(&rig);
    }
}

PLAIN_TEST(bare, a_later_graph_does_not_get_a_buffer_that_was_adopted_or_found)
{
    need_cuda_or_hip();
    for (int is_found = 0; is_found < 2; is_found++) {
        rig rig = rig_open("auto", "");
        void *native = native_stream_create();
        void *output = capture_output(&rig, native, SIZE);
        await_notice();
        gpumem_buffer *handle = NULL;
        if (is_found) {
            MUST(gpumem_buffer_find(rig.device, (uintptr_t)output, &handle));
            MUST(gpumem_free_on(rig.device, native, output));
            MUST(gpumem_device_sync(rig.device));
        } else {
            MUST(gpumem_buffer_adopt(rig.device, (uintptr_t)output, SIZE, &handle));
        }
        gate *gate = hold_bare(&rig, native);
        gpumem_buffer_release(handle);
        void *next = capture_output(&rig, native, SIZE);
        CHECK(are_apart((uintptr_t)next, (uintptr_t)output));
        LET_GO(gate);
        MUST(gpumem_free_on(rig.device, native, next));
        native_stream_destroy(native);
        await_no_memory(&rig);
        rig_close(&rig);
    }
}

PLAIN_TEST(bare, a_graphs_pinned_memory_does_not_keep_its_storage_from_the_next)
{
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    void *native = native_stream_create();
    gpumem_alloc_options options = {.struct_size = sizeof options, .kind = GPUMEM_KIND_PINNED};
    native_context_enter(0);
    for (int i = 0; i < 40; i++) {
        gpumem_buffer *pinned = NULL;
        DRIVER(begin, native, MODE_GLOBAL);
        cycle(&rig, native, SIZE);
        MUST(gpumem_alloc_on(rig.device, native, KIB, &options, &pinned));
        gpumem_buffer_release(pinned);
        DRIVER(destroy_executable, finish_capture(native));
        await_notice();
    }
    native_context_leave(0);
    AT_MOST(storage(&rig).peak_reserved_bytes, 4 * SIZE);
    native_stream_destroy(native);
    await_no_memory(&rig);
    rig_close(&rig);
}

PLAIN_TEST(bare, buffers_of_a_graph_for_each_step_take_bounded_memory)
{
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    void *native = native_stream_create();
    for (int i = 0; i < 200; i++)
        gpumem_buffer_release(capture_buffer(&rig, native, 0));
    AT_MOST(storage(&rig).peak_reserved_bytes, 2 * GIB);
    native_stream_destroy(native);
    await_no_memory(&rig);
    rig_close(&rig);
}

/* No later graph may have such memory, so it must not stay with the stream's graphs. */
PLAIN_TEST(bare, pinned_and_dedicated_memory_of_graphs_that_are_gone_comes_back)
{
    need_cuda_or_hip();
    for (int is_pinned = 0; is_pinned < 2; is_pinned++) {
        rig rig = rig_open("auto", "");
        void *native = native_stream_create();
        gpumem_alloc_options options = {.struct_size = sizeof options,
                                        .kind =
                                            is_pinned ? GPUMEM_KIND_PINNED : GPUMEM_KIND_STORAGE,
                                        .flags = is_pinned ? 0 : GPUMEM_ALLOC_DEDICATED};
        native_context_enter(0);
        for (int i = 0; i < 200; i++) {
            gpumem_buffer *buffer = NULL;
            DRIVER(begin, native, MODE_GLOBAL);
            MUST(gpumem_alloc_on(rig.device, native, SIZE, &options, &buffer));
            gpumem_buffer_release(buffer);
            DRIVER(destroy_executable, finish_capture(native));
        }
        native_context_leave(0);
        AT_MOST(stats_of(&rig, options.kind).peak_reserved_bytes, 2 * GIB);
        native_stream_destroy(native);
        await_no_memory(&rig);
        rig_close(&rig);
    }
}
