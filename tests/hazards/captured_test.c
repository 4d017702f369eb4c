/* Hazard 35: what becomes of memory that was allocated in a capture outside an arena. */
#include "hazards/bare.h"

/* Captures a graph, destroys it, and gives its output. */
static void *capture_wrapped(gpumem_stream *stream)
{
    DRIVER(begin, gpumem_stream_native(stream), MODE_GLOBAL);
    void *output = take_wrapped(stream);
    DRIVER(destroy_executable, finish_capture(gpumem_stream_native(stream)));
    return output;
}

/* The next graph may be launched on any stream, whichever one captures it. */
PLAIN_TEST(bare, a_later_graph_does_not_get_an_output_that_is_still_read)
{
    need_busy_destruction();
    for (int variant = 0; variant < 6; variant++) {
        rig rig = rig_open("auto", "");
        void *native = native_stream_create();
        if (variant & 1)
            cycle(&rig, native, KIB);
        void *output = capture_output(&rig, native, SIZE);
        await_notice();
        gate *gate = hold_bare(&rig, native);
        MUST(gpumem_free_on(rig.device, native, output));
        if (variant >= 2) {
            variant >= 4 ? end_with_notice(&rig, native) : native_stream_destroy(native);
            native = native_stream_create();
        }
        void *next = capture_output(&rig, native, SIZE);
        CHECK(are_apart((uintptr_t)next, (uintptr_t)output));
        LET_GO(gate);
        MUST(gpumem_free_on(rig.device, native, next));
        native_stream_destroy(native);
        await_no_memory(&rig);
        rig_close(&rig);
    }
}

PLAIN_TEST(bare, a_graph_for_each_step_takes_bounded_memory_and_waits_for_nothing)
{
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    void *native = native_stream_create();
    gate *gate = HOLD(rig.stream);
    for (int i = 0; i < 5000; i++)
        MUST(gpumem_free_on(rig.device, native, capture_output(&rig, native, SIZE)));
    LET_GO(gate);
    AT_MOST(storage(&rig).peak_reserved_bytes, 2 * SIZE);
    native_stream_destroy(native);
    await_no_memory(&rig);
    rig_close(&rig);
}

/* The branch frees the memory, or its use is announced in one of two ways. A wait for the device
 * ends none of them, be the arena gpumem's or one of the application's that no stream is in. */
PLAIN_TEST(bare, two_branches_of_a_graph_do_not_share_memory)
{
    need_cuda_or_hip();
    for (int variant = 0; variant < 5; variant++) {
        rig rig = rig_open("auto", "");
        void *origin = native_stream_create();
        void *branch = native_stream_create();
        gpumem_alloc_options options = {.struct_size = sizeof options};
        if (variant & 1)
            MUST(gpumem_arena_create(rig.device, &options.arena));
        gpumem_buffer *buffer = NULL;
        native_context_enter(0);
        DRIVER(begin, origin, MODE_GLOBAL);
        MUST(gpumem_alloc_on(rig.device, origin, SIZE, &options, &buffer));
        uint64_t used = gpumem_buffer_address(buffer);
        order_behind(branch, origin);
        if (variant & 4) {
            MUST(gpumem_buffer_leak(buffer, &used));
            MUST(gpumem_free_on(rig.device, branch, (void *)(uintptr_t)used));
        } else {
            MUST(variant & 2 ? gpumem_buffer_record_use_anywhere(buffer)
                             : gpumem_buffer_record_use_on(buffer, branch));
            gpumem_buffer_release(buffer);
        }
        MUST(gpumem_device_sync(rig.device));
        MUST(gpumem_alloc_on(rig.device, origin, SIZE, &options, &buffer));
        CHECK(are_apart(gpumem_buffer_address(buffer), used));
        gpumem_buffer_release(buffer);
        order_behind(origin, branch);
        DRIVER(destroy_executable, finish_capture(origin));
        native_context_leave(0);
        gpumem_arena_release(options.arena);
        native_stream_destroy(origin);
        native_stream_destroy(branch);
        await_no_memory(&rig);
        rig_close(&rig);
    }
}

/* The first graph is destroyed before or after the second is captured. A trim ends its arena. */
static void free_an_earlier_graphs_output(bool is_gone_first)
{
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    void *native = native_stream_create();
    native_context_enter(0);
    DRIVER(begin, native, MODE_RELAXED);
    void *output = take_on(&rig, native, SIZE);
    void *producer = finish_capture(native);
    if (is_gone_first) {
        DRIVER(destroy_executable, producer);
        await_notice();
        MUST(gpumem_device_trim(rig.device));
    }
    DRIVER(begin, native, MODE_RELAXED);
    MUST(gpumem_free_on(rig.device, native, output));
    void *consumer = finish_capture(native);
    if (!is_gone_first)
        DRIVER(destroy_executable, producer);
    await_notice();
    MUST(gpumem_device_sync(rig.device));
    void *next = capture_output(&rig, native, SIZE);
    CHECK(are_apart((uintptr_t)next, (uintptr_t)output));
    MUST(gpumem_free_on(rig.device, native, next));
    DRIVER(destroy_executable, consumer);
    native_context_leave(0);
    native_stream_destroy(native);
    await_no_memory(&rig);
    rig_close(&rig);
}

PLAIN_TEST(bare, a_graph_keeps_an_earlier_ones_output_that_it_frees)
{
    free_an_earlier_graphs_output(false);
    free_an_earlier_graphs_output(true);
}

/* Each graph frees the output of the one before it, which is destroyed only afterwards. */
PLAIN_TEST(bare, a_chain_of_graphs_takes_bounded_memory)
{
    need_cuda_or_hip();
    for (int variant = 0; variant < 4; variant++) {
        rig rig = rig_open("auto", "");
        if (variant & 1)
            set_budget(&rig, 8 * SIZE);
        void *native = native_stream_create();
        gpumem_stream *wrapped = NULL;
        if (variant & 2)
            MUST(gpumem_stream_wrap(rig.device, native, &wrapped));
        void *output = NULL;
        void *earlier = NULL;
        native_context_enter(0);
        for (int i = 0; i < 400; i++) {
            DRIVER(begin, native, MODE_RELAXED);
            void *next = wrapped ? take_wrapped(wrapped) : take_on(&rig, native, SIZE);
            MUST(wrapped ? gpumem_free(wrapped, output)
                         : gpumem_free_on(rig.device, native, output));
            void *graph = finish_capture(native);
            if (earlier)
                DRIVER(destroy_executable, earlier);
            earlier = graph;
            output = next;
        }
        AT_MOST(storage(&rig).peak_reserved_bytes, 2 * GIB);
        DRIVER(destroy_executable, earlier);
        MUST(gpumem_free_on(rig.device, native, output));
        gpumem_stream_release(wrapped);
        native_context_leave(0);
        native_stream_destroy(native);
        await_no_memory(&rig);
        rig_close(&rig);
    }
}

/* Each handle keeps its last graph's memory, and the driver chooses how many it goes round. */
PLAIN_TEST(bare, a_stream_and_a_graph_for_each_step_take_bounded_memory)
{
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    static void *handles[8000];
    for (size_t i = 0; i < COUNT(handles); i++) {
        void *native = handles[i] = native_stream_create();
        void *output = capture_output(&rig, native, SIZE);
        native_context_enter(0);
        kernel_copy(native, (uintptr_t)output, (uintptr_t)output + KIB, KIB);
        native_context_leave(0);
        MUST(gpumem_free_on(rig.device, native, output));
        native_stream_destroy(native);
        if (i > 4000 && i % 50 == 0)
            MUST(gpumem_device_sync(rig.device));
    }
    size_t distinct = count_distinct(handles, COUNT(handles));
    AT_MOST(distinct, COUNT(handles) / 8);
    AT_MOST(storage(&rig).peak_reserved_bytes, 2 * GIB + distinct * SIZE);
    await_no_memory(&rig);
    rig_close(&rig);
}

/* Each step has a temporary, one that a branch frees, and perhaps an output. gpumem allocates only
 * while the streams capture, when they take no signal. */
PLAIN_TEST(bare, a_graph_for_each_step_on_streams_of_gpumems_takes_bounded_memory)
{
    need_cuda_or_hip();
    for (int has_output = 0; has_output < 2; has_output++) {
        rig rig = rig_open("auto", "");
        gpumem_stream *forked = new_stream(&rig);
        void *origin = gpumem_stream_native(rig.stream);
        void *branch = gpumem_stream_native(forked);
        native_context_enter(0);
        for (int i = 0; i < 200; i++) {
            DRIVER(begin, origin, MODE_GLOBAL);
            void *output = has_output ? take_wrapped(rig.stream) : NULL;
            void *passed = take_wrapped(rig.stream);
            order_behind(branch, origin);
            MUST(gpumem_free(forked, passed));
            CHECK(are_apart(cycle_wrapped(rig.stream), (uintptr_t)passed));
            order_behind(origin, branch);
            DRIVER(destroy_executable, finish_capture(origin));
            MUST(gpumem_free(rig.stream, output));
            DRIVER(sync_stream, origin);
        }
        native_context_leave(0);
        AT_MOST(storage(&rig).peak_reserved_bytes, 4 * SIZE);
        await_no_memory(&rig);
        gpumem_stream_release(forked);
        rig_close(&rig);
    }
}

/* The output is freed behind work that is held, or by a graph that is still alive. */
PLAIN_TEST(bare, an_output_on_a_stream_of_gpumems_waits_for_work_and_for_the_graph_that_frees_it)
{
    need_cuda_or_hip();
    for (int variant = 1; variant < 4; variant++) {
        rig rig = rig_open("auto", "");
        void *native = gpumem_stream_native(rig.stream);
        native_context_enter(0);
        void *output = capture_wrapped(rig.stream);
        await_notice();
        gate *gate = variant & 1 ? HOLD(rig.stream) : NULL;
        if (variant & 2)
            DRIVER(begin, native, MODE_GLOBAL);
        MUST(gpumem_free(rig.stream, output));
        void *consumer = variant & 2 ? finish_capture(native) : NULL;
        if (gate && consumer)
            DRIVER(destroy_executable, consumer);
        if (!gate) {
            MUST(gpumem_stream_sync(rig.stream));
            MUST(gpumem_device_sync(rig.device));
        }
        await_notice();
        void *next = capture_wrapped(rig.stream);
        CHECK(are_apart((uintptr_t)next, (uintptr_t)output));
        if (gate)
            LET_GO(gate);
        else
            DRIVER(destroy_executable, consumer);
        MUST(gpumem_free(rig.stream, next));
        native_context_leave(0);
        await_no_memory(&rig);
        rig_close(&rig);
    }
}

/* Each launch allocates the output anew. The last free is behind work that is held. */
PLAIN_TEST(bare, an_output_may_be_freed_after_each_launch)
{
    need_cuda_or_hip();
    for (int is_wrapped = 0; is_wrapped < 2; is_wrapped++) {
        rig rig = rig_open("auto", "");
        gpumem_stream *reader = new_stream(&rig);
        void *native = gpumem_stream_native(rig.stream);
        native_context_enter(0);
        DRIVER(begin, native, MODE_GLOBAL);
        char *output = is_wrapped ? take_wrapped(rig.stream) : take_on(&rig, native, SIZE);
        void *graph = finish_capture(native);
        gate *gate = NULL;
        for (int i = 0; i < 3; i++) {
            DRIVER(launch, graph, native);
            DRIVER(sync_stream, native);
            gate = i == 2 ? HOLD(reader) : NULL;
            MUST(is_wrapped ? gpumem_free(reader, output)
                            : gpumem_free_on(rig.device, gpumem_stream_native(reader), output));
        }
        FAILS(NOT_FOUND, gpumem_free_on(rig.device, native, output + KIB));
        DRIVER(destroy_executable, graph);
        await_notice();
        void *next = is_wrapped ? capture_wrapped(rig.stream) : capture_output(&rig, native, SIZE);
        CHECK(are_apart((uintptr_t)next, (uintptr_t)output));
        LET_GO(gate);
        FAILS(NOT_FOUND, gpumem_free(reader, output));
        MUST(gpumem_free_on(rig.device, native, next));
        native_context_leave(0);
        gpumem_stream_release(reader);
        await_no_memory(&rig);
        rig_close(&rig);
    }
}

static void free_on(const rig *rig, gpumem_stream *stream, bool is_bare, void *pointer)
{
    MUST(is_bare ? gpumem_free_on(rig->device, gpumem_stream_native(stream), pointer)
                 : gpumem_free(stream, pointer));
}

/* Either stream is bare or gpumem's, and the output may have been freed after an earlier launch.
 * In the last two variants the second graph is captured in an arena. */
PLAIN_TEST(bare, a_graph_keeps_an_output_that_it_frees_whatever_the_streams)
{
    need_cuda_or_hip();
    for (int variant = 0; variant < 10; variant++) {
        bool is_home_bare = variant & 1;
        bool is_reader_bare = variant & 2;
        rig rig = rig_open("auto", "");
        gpumem_stream *reader = new_stream(&rig);
        void *home = gpumem_stream_native(rig.stream);
        gpumem_arena *arena = NULL;
        native_context_enter(0);
        DRIVER(begin, home, MODE_GLOBAL);
        void *output = is_home_bare ? take_on(&rig, home, SIZE) : take_wrapped(rig.stream);
        void *producer = finish_capture(home);
        if (variant >= 4)
            free_on(&rig, reader, is_reader_bare, output);
        if (variant >= 8) {
            MUST(gpumem_arena_create(rig.device, &arena));
            MUST(gpumem_arena_enter(arena, reader));
        }
        DRIVER(begin, gpumem_stream_native(reader), MODE_GLOBAL);
        free_on(&rig, reader, is_reader_bare, output);
        void *consumer = finish_capture(gpumem_stream_native(reader));
        if (arena)
            MUST(gpumem_arena_leave(arena, reader));
        DRIVER(destroy_executable, producer);
        await_notice();
        MUST(gpumem_device_sync(rig.device));
        MUST(gpumem_stream_sync(reader));
        void *next = is_home_bare ? capture_output(&rig, home, SIZE) : capture_wrapped(rig.stream);
        CHECK(are_apart((uintptr_t)next, (uintptr_t)output));
        free_on(&rig, rig.stream, is_home_bare, next);
        DRIVER(destroy_executable, consumer);
        native_context_leave(0);
        gpumem_arena_release(arena);
        gpumem_stream_release(reader);
        await_no_memory(&rig);
        rig_close(&rig);
    }
}

/* The second free is in a capture, so only a wait for the device brings the memory back. */
PLAIN_TEST(bare, outputs_that_later_graphs_free_again_take_bounded_memory)
{
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    void *native = gpumem_stream_native(rig.stream);
    native_context_enter(0);
    for (int i = 0; i < 400; i++) {
        DRIVER(begin, native, MODE_GLOBAL);
        void *output = take_wrapped(rig.stream);
        void *producer = finish_capture(native);
        MUST(gpumem_free(rig.stream, output));
        DRIVER(begin, native, MODE_GLOBAL);
        MUST(gpumem_free(rig.stream, output));
        DRIVER(destroy_executable, finish_capture(native));
        DRIVER(destroy_executable, producer);
    }
    native_context_leave(0);
    AT_MOST(storage(&rig).peak_reserved_bytes, 2 * GIB);
    await_no_memory(&rig);
    rig_close(&rig);
}

/* Each free signals its stream with an event, which lasts while the output waits for it. */
PLAIN_TEST(bare_fake, an_output_that_is_freed_on_ever_new_streams_does_not_keep_them_all)
{
    need_fake();
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    void *home = native_stream_create();
    native_context_enter(0);
    DRIVER(begin, home, MODE_GLOBAL);
    void *output = take_on(&rig, home, SIZE);
    void *graph = finish_capture(home);
    for (int i = 0; i < 3000; i++) {
        void *native = native_stream_create();
        DRIVER(launch, graph, native);
        MUST(gpumem_free_on(rig.device, native, output));
        DRIVER(sync_stream, native);
        native_stream_destroy(native);
    }
    AT_MOST(fake->usage(0).events, 500);
    DRIVER(destroy_executable, graph);
    native_context_leave(0);
    native_stream_destroy(home);
    await_no_memory(&rig);
    rig_close(&rig);
}

/* The zeros are captured work, which the branch has to follow. */
PLAIN_TEST(bare, a_branch_can_announce_its_use_of_a_buffer_that_the_graph_zeroes)
{
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    gpumem_stream *forked = new_stream(&rig);
    void *origin = gpumem_stream_native(rig.stream);
    void *branch = gpumem_stream_native(forked);
    gpumem_buffer *source = TAKE(rig.stream, SIZE);
    gpumem_buffer *zeroed = NULL;
    gpumem_alloc_options options = {.struct_size = sizeof options, .flags = GPUMEM_ALLOC_ZEROED};
    PAINT(rig.stream, source, 7);
    native_context_enter(0);
    DRIVER(begin, origin, MODE_GLOBAL);
    order_behind(branch, origin);
    MUST(gpumem_alloc_with(rig.stream, SIZE, &options, &zeroed));
    MUST(gpumem_buffer_use(zeroed, forked));
    kernel_copy(branch, gpumem_buffer_address(zeroed), gpumem_buffer_address(source), SIZE);
    order_behind(origin, branch);
    void *graph = finish_capture(origin);
    DRIVER(launch, graph, origin);
    HOLDS(rig.stream, zeroed, 7);
    DRIVER(destroy_executable, graph);
    native_context_leave(0);
    gpumem_buffer_release(zeroed);
    gpumem_buffer_release(source);
    gpumem_stream_release(forked);
    await_no_memory(&rig);
    rig_close(&rig);
}

/* Each branch forks before the origin reads the previous tenant, and overwrites the memory. */
PLAIN_TEST(bare, a_branch_that_announces_its_use_waits_for_the_previous_tenant)
{
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    gpumem_stream *forked = new_stream(&rig);
    void *origin = gpumem_stream_native(rig.stream);
    void *branch = gpumem_stream_native(forked);
    gpumem_buffer *data[] = {TAKE(rig.stream, SIZE), TAKE(rig.stream, SIZE),
                             TAKE(rig.stream, SIZE)};
    for (size_t i = 0; i < COUNT(data); i++)
        PAINT(rig.stream, data[i], (uint8_t)i);
    native_context_enter(0);
    DRIVER(begin, origin, MODE_GLOBAL);
    order_behind(branch, origin);
    uint64_t tenant = (uintptr_t)take_wrapped(rig.stream);
    kernel_copy(origin, tenant, gpumem_buffer_address(data[1]), SIZE);
    kernel_copy(origin, gpumem_buffer_address(data[0]), tenant, SIZE);
    MUST(gpumem_free(rig.stream, (void *)(uintptr_t)tenant));
    gpumem_buffer *heir = TAKE(rig.stream, SIZE);
    EQUAL(gpumem_buffer_address(heir), tenant);
    MUST(gpumem_buffer_use(heir, forked));
    kernel_copy(branch, tenant, gpumem_buffer_address(data[2]), SIZE);
    order_behind(origin, branch);
    void *graph = finish_capture(origin);
    DRIVER(launch, graph, origin);
    HOLDS(rig.stream, data[0], 1);
    HOLDS(rig.stream, heir, 2);
    DRIVER(destroy_executable, graph);
    native_context_leave(0);
    gpumem_buffer_release(heir);
    release_all(data, COUNT(data));
    gpumem_stream_release(forked);
    await_no_memory(&rig);
    rig_close(&rig);
}
