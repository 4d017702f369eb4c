/* Hazard 19: what a graph points into stays valid and private, and a capture stays valid. */
#include "hazards/scene.h"

#include <unistd.h>

static void replay_twice_and_destroy(scene *scene, void *graph, uint64_t relayed)
{
    scene_replay(scene, graph, relayed);
    scene_replay(scene, graph, relayed);
    DRIVER(destroy_executable, graph);
}

CAPTURE_TEST(temporaries_of_an_empty_pool_survive_sentinels_and_trims)
{
    scene_begin(scene);
    scene_relay(scene, scene->stream, 0);
    replay_twice_and_destroy(scene, scene_end(scene), 1);
}

static void spoil(void *bytes)
{
    memset(bytes, 0xDD, DATA);
}

CAPTURE_TEST(transfers_and_uniforms_give_their_bytes_to_every_launch)
{
    gpumem_stream *stream = scene->stream;
    gpumem_buffer *output = scene->output;
    gpumem_buffer *made[3] = {0};
    gpumem_buffer *download = NULL;
    uint8_t *wanted = noise(OUTPUT_SLOTS * DATA, 1);
    uint8_t *source = noise(OUTPUT_SLOTS * DATA, 1);
    scene_begin(scene);
    MUST(gpumem_clone(stream, scene->input, &made[0]));
    MUST(gpumem_copy(stream, output, 0, scene_note(scene, made[0]), 0, DATA));
    MUST(gpumem_write(stream, output, DATA, source + DATA, DATA));
    MUST(gpumem_write_owned(stream, output, 2 * DATA, source + 2 * DATA, DATA, spoil,
                            source + 2 * DATA));
    MUST(gpumem_upload(stream, source + 3 * DATA, DATA, &made[1]));
    MUST(gpumem_copy(stream, output, 3 * DATA, scene_note(scene, made[1]), 0, DATA));
    for (uint64_t slot = 4; slot < OUTPUT_SLOTS; slot++) {
        MUST(gpumem_uniform(stream, source + slot * DATA, DATA, &made[2]));
        kernel_copy(scene->native, gpumem_buffer_address(output) + slot * DATA,
                    gpumem_buffer_address(scene_note(scene, made[2])), DATA);
        release_all(&made[2], 1);
    }
    release_all(made, COUNT(made));
    MUST(gpumem_read_staged(stream, output, DATA, (OUTPUT_SLOTS - 1) * DATA, &download));
    FAILS(BAD_STATE, gpumem_read(stream, source, output, 0, 1));
    FAILS(BAD_STATE, gpumem_stream_sync(stream));
    void *graph = scene_end(scene);

    memset(source, 0xDD, OUTPUT_SLOTS * DATA);
    for (int launch = 0; launch < 2; launch++) {
        scene_replay(scene, graph, 1);
        SAME(MAP(download), wanted + DATA, (OUTPUT_SLOTS - 1) * DATA);
        spoil(MAP(download));
        MUST(gpumem_buffer_unmap(download));
        MUST(gpumem_buffer_unmap(download));
    }
    DRIVER(destroy_executable, graph);
    gpumem_buffer_release(download);
    free(wanted);
    free(source);
}

static void follow(gpumem_stream *waiter, gpumem_stream *stream)
{
    gpumem_fence fence;
    MUST(gpumem_stream_mark(stream, &fence));
    MUST(gpumem_stream_wait(waiter, fence));
}

/* The side stream reads a buffer late, which the origin has released and would like to reuse. */
CAPTURE_TEST(a_forked_stream_keeps_what_it_uses_from_the_origin)
{
    gpumem_stream *side = new_stream(&scene->rig);
    for (int own_events = 0; own_events < 2; own_events++) {
        scene->range_count = 0;
        MUST(gpumem_arena_enter(scene->arena, side));
        scene_begin(scene);
        gpumem_buffer *shared = scene_note(scene, TAKE(scene->stream, DATA));
        MUST(gpumem_copy(scene->stream, shared, 0, scene->input, 0, DATA));
        if (own_events)
            order_behind(gpumem_stream_native(side), scene->native);
        else
            follow(side, scene->stream);
        MUST(gpumem_buffer_use(shared, side));
        scene_relay(scene, side, 0);
        kernel_copy(gpumem_stream_native(side), gpumem_buffer_address(scene->output) + DATA,
                    gpumem_buffer_address(shared), DATA);
        gpumem_buffer_release(shared);
        gpumem_buffer *next = scene_note(scene, TAKE(scene->stream, DATA));
        PAINT(scene->stream, next, 0xEE);
        gpumem_buffer_release(next);
        scene_relay(scene, scene->stream, 2);
        if (own_events)
            order_behind(scene->native, gpumem_stream_native(side));
        else
            follow(scene->stream, side);
        void *graph = scene_end(scene);
        MUST(gpumem_arena_leave(scene->arena, side));
        scene_replay(scene, graph, 3);
        DRIVER(destroy_executable, graph);
    }
    gpumem_stream_release(side);
}

CAPTURE_TEST(a_stream_may_enter_late_with_memory_pending)
{
    gpumem_buffer *earlier = TAKE(scene->stream, 3 * MIB);
    MUST(gpumem_fill(scene->stream, earlier, 0, 1, DATA));
    gpumem_buffer_release(earlier);
    DRIVER(begin, scene->native, scene->mode);
    MUST(gpumem_arena_enter(scene->arena, scene->stream));
    scene_relay(scene, scene->stream, 0);
    MUST(gpumem_device_trim(scene->rig.device));
    replay_twice_and_destroy(scene, scene_end(scene), 1);
}

CAPTURE_TEST(a_buffer_from_before_is_kept_if_the_graph_uses_it)
{
    gpumem_buffer *earlier[] = {scene_note(scene, TAKE(scene->stream, DATA)),
                                scene_note(scene, TAKE(scene->rig.stream, DATA))};
    scene_begin(scene);
    for (uint64_t i = 0; i < COUNT(earlier); i++) {
        MUST(gpumem_copy(scene->stream, earlier[i], 0, scene->input, 0, DATA));
        MUST(gpumem_copy(scene->stream, scene->output, i * DATA, earlier[i], 0, DATA));
    }
    release_all(earlier, COUNT(earlier));
    replay_twice_and_destroy(scene, scene_end(scene), 2);
}

/* The second graph's result may lie in the first one's temporaries, but not the other way round. */
CAPTURE_TEST(two_graphs_share_an_arenas_temporaries_but_not_its_results)
{
    void *graphs[2];
    gpumem_buffer *results[2];
    uint64_t reserved = 0;
    for (size_t i = 0; i < COUNT(graphs); i++) {
        gpumem_buffer *uniform = NULL;
        scene_begin(scene);
        results[i] = scene_note(scene, TAKE(scene->stream, 1));
        scene_relay(scene, scene->stream, 0);
        MUST(gpumem_uniform(scene->stream, i ? "\2" : "\1", 1, &uniform));
        MUST(gpumem_copy(scene->stream, results[i], 0, uniform, 0, 1));
        gpumem_buffer_release(uniform);
        graphs[i] = scene_end(scene);
        if (i == 0)
            reserved = storage(&scene->rig).reserved_bytes;
    }
    AT_MOST(storage(&scene->rig).reserved_bytes, reserved + reserved / 2);
    for (size_t i = 0; i < 3; i++) {
        scene_replay(scene, graphs[i % 2], 1);
        HOLDS(scene->stream, results[0], 1);
        if (i == 1)
            HOLDS(scene->stream, results[1], 2);
    }
    DRIVER(destroy_executable, graphs[0]);
    DRIVER(destroy_executable, graphs[1]);
    release_all(results, COUNT(results));
}

#define NAMES_THE_CURE(call)                                                                       \
    (FAILS(BAD_STATE, call), CONTAINS(gpumem_last_error(), "gpumem_arena_enter"))

CAPTURE_TEST(without_an_arena_waits_refuse_and_leave_the_capture_valid)
{
    gpumem_stream *stream = scene->stream;
    char byte = 0;
    DRIVER(begin, scene->native, scene->mode);
    NAMES_THE_CURE(gpumem_write(stream, scene->output, DATA, &byte, 1));
    NAMES_THE_CURE(gpumem_read(stream, &byte, scene->input, 0, 1));
    NAMES_THE_CURE(gpumem_stream_sync(stream));
    MUST(gpumem_copy(stream, scene->output, 0, scene->input, 0, DATA));
    void *graph = finish_capture(scene->native);
    scene_replay(scene, graph, 1);
    DRIVER(destroy_executable, graph);
}

/* The stream has cached memory of every kind, which the warm path would hand out. */
CAPTURE_TEST(without_an_arena_the_graph_keeps_its_memory_until_it_is_gone)
{
    gpumem_buffer *uniform = NULL;
    uint8_t *wanted = noise(DATA, 7);
    scene_relay(scene, scene->stream, 0);
    scene->range_count = 0;
    MUST(gpumem_uniform(scene->stream, wanted, DATA, &uniform));
    gpumem_buffer_release(uniform);
    DRIVER(begin, scene->native, scene->mode);
    scene_relay(scene, scene->stream, 0);
    MUST(gpumem_uniform(scene->stream, wanted, DATA, &uniform));
    kernel_copy(scene->native, gpumem_buffer_address(scene->output) + DATA,
                gpumem_buffer_address(scene_note(scene, uniform)), DATA);
    gpumem_buffer_release(uniform);
    gpumem_buffer *result =
        scene_note(scene, TAKE_WITH(scene->stream, DATA, .flags = GPUMEM_ALLOC_ZEROED));
    void *graph = finish_capture(scene->native);
    gpumem_buffer_release(result);
    replay_twice_and_destroy(scene, graph, 1);
    MATCHES_AT(scene->stream, scene->output, DATA, wanted, DATA);
    await_no_memory(&scene->rig);
    free(wanted);
}

/* A library wraps its caller's stream for the length of one call, whether that captures or not. */
HEAP_TEST(capture, a_stream_that_is_released_within_it_strands_nothing)
{
    need_cuda_or_hip();
    native_context_enter(0);
    void *native = native_stream_create();
    gpumem_stream *stream = NULL;
    MUST(gpumem_stream_wrap(rig->device, native, &stream));
    gpumem_buffer *earlier = TAKE(stream, 3 * MIB);
    PAINT(stream, earlier, 1);
    gpumem_buffer_release(earlier);
    DRIVER(begin, native, MODE_GLOBAL);
    gpumem_buffer *scratch = TAKE(stream, DATA);
    PAINT(stream, scratch, 2);
    gpumem_buffer_release(scratch);
    gpumem_stream_release(stream);
    void *graph = finish_capture(native);
    DRIVER(launch, graph, native);
    DRIVER(destroy_executable, graph);
    native_stream_destroy(native);
    native_context_leave(0);
    await_no_memory(rig);
}

PLAIN_TEST(capture_fake, a_graph_keeps_its_device_open)
{
    need_cuda_or_hip();
    need_fake();
    native_context_enter(0);
    rig rig = rig_open("auto", "");
    void *native = native_stream_create();
    void *pointer = NULL;
    DRIVER(begin, native, MODE_GLOBAL);
    MUST(gpumem_malloc_on(rig.device, native, 2 * DATA, 0, &pointer));
    kernel_copy(native, (uintptr_t)pointer, (uintptr_t)pointer + DATA, DATA);
    MUST(gpumem_free_on(rig.device, native, pointer));
    void *graph = finish_capture(native);
    rig_release(&rig);
    DRIVER(launch, graph, native);
    DRIVER(destroy_executable, graph);
    CHECK(fake->usage(0).device_bytes);
    DRIVER(sync_stream, native);
    native_stream_destroy(native);
    native_context_leave(0);
    while (backend_complaint())
        usleep(1000);
}

PLAIN_TEST(capture_fake, a_forked_stream_that_is_released_within_it_leaves_it_valid)
{
    need_fake();
    need_cuda_or_hip();
    if (strcmp(backend_name(), "hip") != 0)
        cr_skip_test("needs HIP, where a released stream is destroyed only after its work");
    rig rig = rig_open("auto", "");
    gpumem_stream *forked = new_stream(&rig);
    void *origin = native_stream_create();
    native_context_enter(0);
    DRIVER(begin, origin, MODE_RELAXED);
    order_behind(gpumem_stream_native(forked), origin);
    order_behind(origin, gpumem_stream_native(forked));
    gpumem_stream_release(forked);
    DRIVER(destroy_executable, finish_capture(origin));
    native_context_leave(0);
    native_stream_destroy(origin);
    rig_close(&rig);
}
