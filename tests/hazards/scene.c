/* A stream that captures, with an input and an output that take nothing from the pools. */
#include "hazards/scene.h"

#include <stdio.h>

static const uint64_t temporary_sizes[] = {DATA, 3 * MIB, DATA + 1, 3 * MIB, 9 * MIB, DATA};

static void open_scene(scene *scene, const char *heap)
{
    scene->rig = rig_open(heap, "borrow = on\n");
    DRIVER(create_stream, &scene->native, !scene->blocking);
    MUST(gpumem_stream_wrap(scene->rig.device, scene->native, &scene->stream));
    MUST(gpumem_arena_create(scene->rig.device, &scene->arena));
    scene->memory = native_memory_create((1 + OUTPUT_SLOTS) * DATA);
    MUST(gpumem_buffer_import(scene->stream, scene->memory, 0, DATA, NULL, NULL, &scene->input));
    MUST(gpumem_buffer_import(scene->stream, scene->memory, DATA, OUTPUT_SLOTS * DATA, NULL, NULL,
                              &scene->output));
    for (int kind = 0; kind < KIND_COUNT; kind++)
        EQUAL(stats_of(&scene->rig, (gpumem_kind)kind).reserved_bytes, 0);
}

static void close_scene(scene *scene)
{
    MUST(gpumem_stream_sync(scene->stream));
    gpumem_arena_release(scene->arena);
    gpumem_buffer_release(scene->input);
    gpumem_buffer_release(scene->output);
    gpumem_stream_release(scene->stream);
    native_stream_destroy(scene->native);
    native_memory_destroy(scene->memory);
    rig_close(&scene->rig);
}

void run_scenes(void (*play)(scene *scene))
{
    need_cuda_or_hip();
    native_context_enter(0);
    for (int i = 0; i < HEAP_COUNT * MODE_COUNT * 2; i++) {
        scene scene = {.mode = i / 2 % MODE_COUNT, .blocking = i % 2};
        snprintf(circumstances, sizeof circumstances, ", capture mode %d, %sblocking stream",
                 scene.mode, scene.blocking ? "" : "non-");
        open_scene(&scene, heaps[i / 2 / MODE_COUNT]);
        play(&scene);
        close_scene(&scene);
    }
    native_context_leave(0);
}

void scene_begin(scene *scene)
{
    MUST(gpumem_arena_enter(scene->arena, scene->stream));
    DRIVER(begin, scene->native, scene->mode);
}

void *scene_end(scene *scene)
{
    void *graph = finish_capture(scene->native);
    MUST(gpumem_arena_leave(scene->arena, scene->stream));
    int mode = MODE_GLOBAL;
    DRIVER(exchange_mode, &mode);
    CHECK(mode == MODE_GLOBAL);
    return graph;
}

gpumem_buffer *scene_note(scene *scene, gpumem_buffer *buffer)
{
    CHECK(scene->range_count < MOST_RANGES);
    scene->ranges[scene->range_count].address = gpumem_buffer_address(buffer);
    scene->ranges[scene->range_count++].size = gpumem_buffer_size(buffer);
    return buffer;
}

static uint64_t tail_of(const gpumem_buffer *buffer)
{
    return gpumem_buffer_address(buffer) + gpumem_buffer_size(buffer) - DATA;
}

void scene_relay(scene *scene, gpumem_stream *stream, uint64_t slot)
{
    void *native = gpumem_stream_native(stream);
    gpumem_buffer *from = gpumem_buffer_retain(scene->input);
    for (size_t i = 0; i < COUNT(temporary_sizes); i++) {
        gpumem_buffer *to = scene_note(scene, TAKE(stream, temporary_sizes[i]));
        kernel_copy(native, tail_of(to), tail_of(from), DATA);
        gpumem_buffer_release(from);
        from = to;
    }
    kernel_copy(native, gpumem_buffer_address(scene->output) + slot * DATA, tail_of(from), DATA);
    gpumem_buffer_release(from);
}

enum {
    SENTINEL = 0x5E
};

/* The graph writes only to the ends of its temporaries, so only the ends are watched. */
static gpumem_buffer *post_sentinel(const scene *scene, gpumem_stream *stream, gpumem_kind kind,
                                    uint64_t size)
{
    gpumem_buffer *buffer = TAKE_WITH(stream, size, .kind = kind);
    uint64_t start = gpumem_buffer_address(buffer);
    for (size_t i = 0; i < scene->range_count; i++)
        CHECK(start + size <= scene->ranges[i].address ||
              scene->ranges[i].address + scene->ranges[i].size <= start);
    MUST(gpumem_fill(stream, buffer, size - DATA, SENTINEL, DATA));
    return buffer;
}

void scene_replay(scene *scene, void *graph, uint64_t relayed)
{
    static uint64_t seed;
    gpumem_stream *streams[] = {scene->stream, scene->rig.stream};
    gpumem_buffer *sentinels[2 * (COUNT(temporary_sizes) + KIND_COUNT - 1)];
    for (size_t i = 0; i < COUNT(sentinels); i++) {
        size_t nth = i / 2;
        bool visible = nth >= COUNT(temporary_sizes);
        gpumem_kind kind = (gpumem_kind)(visible ? nth - COUNT(temporary_sizes) + 1 : 0);
        sentinels[i] =
            post_sentinel(scene, streams[i % 2], kind, visible ? DATA : temporary_sizes[nth]);
    }
    MUST(gpumem_stream_sync(scene->rig.stream));
    MUST(gpumem_device_trim(scene->rig.device));

    uint8_t *data = noise(DATA, ++seed);
    MUST(gpumem_write(scene->stream, scene->input, 0, data, DATA));
    PAINT(scene->stream, scene->output, 0);
    DRIVER(launch, graph, scene->native);
    MUST(gpumem_stream_sync(scene->stream));
    for (uint64_t slot = 0; slot < relayed; slot++)
        MATCHES_AT(scene->stream, scene->output, slot * DATA, data, DATA);
    for (size_t i = 0; i < COUNT(sentinels); i++)
        HOLDS_AT(streams[i % 2], sentinels[i], gpumem_buffer_size(sentinels[i]) - DATA, DATA,
                 SENTINEL);
    release_all(sentinels, COUNT(sentinels));
    free(data);
}
