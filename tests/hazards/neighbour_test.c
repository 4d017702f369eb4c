/* Hazard 20: a capture stays valid whatever other threads ask of gpumem. */
#include "hazards/scene.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

typedef struct neighbour {
    void (*act)(struct neighbour *self, unsigned round);
    scene *scene;
    pthread_t thread;
    atomic_uint rounds;
    atomic_uint allowed; /* so that a round runs beside each step of the capture, and few more */
    atomic_bool finished;
    gpumem_stream *stream;
    gpumem_buffer *handed[KIND_COUNT]; /* at home on the stream that captures */
} neighbour;

static void allocate_every_kind(neighbour *self, unsigned round)
{
    gpumem_stream *stream = new_stream(&self->scene->rig);
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        uint8_t byte = (uint8_t)(round + 1);
        gpumem_buffer *buffer =
            TAKE_WITH(stream, kind ? DATA : (round % 3 + 1) * MIB, .kind = (gpumem_kind)kind,
                      .flags = round % 2 && !kind ? GPUMEM_ALLOC_DEDICATED : 0);
        MUST(gpumem_write(stream, buffer, 0, &byte, 1));
        HOLDS_AT(stream, buffer, 0, 1, byte);
        MUST(gpumem_fill(stream, buffer, 0, 0xEE, DATA));
        gpumem_buffer_release(buffer);
    }
    gpumem_stream_release(stream);
}

/* A fill that is under way as a blocking stream begins to capture is the application's own offence,
 * and during any capture gpumem declines to wait for the legacy stream. */
static void use_the_legacy_stream(neighbour *self, unsigned round)
{
    gpumem_stream *stream = NULL;
    MUST(gpumem_stream_wrap(self->scene->rig.device, NULL, &stream));
    gpumem_buffer *buffer = TAKE(stream, (round % 3 + 1) * MIB);
    if (!self->scene->blocking)
        MUST(gpumem_fill(stream, buffer, 0, 0xEE, DATA));
    gpumem_buffer_release(buffer);
    gpumem_status status = round % 2 ? gpumem_stream_sync(stream) : GPUMEM_OK;
    if (status)
        FAILS(BAD_STATE, status);
    gpumem_stream_release(stream);
}

/* It keeps the stream, so others find memory there that they can reach only by the legacy one. */
static void use_the_per_thread_stream(neighbour *self, unsigned round)
{
    if (!self->stream)
        MUST(gpumem_stream_wrap(self->scene->rig.device, PER_THREAD_STREAM, &self->stream));
    gpumem_buffer *buffer = TAKE(self->stream, (round % 3 + 1) * MIB);
    MUST(gpumem_fill(self->stream, buffer, 0, (uint8_t)round, DATA));
    HOLDS_AT(self->stream, buffer, 0, DATA, (uint8_t)round);
    MUST(gpumem_fill(self->stream, buffer, 0, 0xEE, DATA));
    gpumem_buffer_release(buffer);
}

static void release_and_trim(neighbour *self, unsigned round)
{
    char *report = NULL;
    release_all(&self->handed[round % KIND_COUNT], 1);
    MUST(gpumem_device_trim(self->scene->rig.device));
    MUST(gpumem_device_report(self->scene->rig.device, GPUMEM_REPORT_TEXT, &report));
    free(report);
    set_budget(&self->scene->rig, round % 2 ? GIB : UINT64_MAX);
    info_of(&self->scene->rig);
}

static void *live(void *argument)
{
    neighbour *self = argument;
    while (!self->finished) {
        if (self->rounds == self->allowed) {
            usleep(200);
            continue;
        }
        self->act(self, self->rounds);
        self->rounds++;
    }
    gpumem_stream_release(self->stream);
    release_all(self->handed, KIND_COUNT);
    return NULL;
}

enum {
    NEIGHBOURS = 4
};

static void start_neighbours(neighbour *all, scene *scene)
{
    all[0].act = release_and_trim;
    all[1].act = allocate_every_kind;
    all[2].act = use_the_legacy_stream;
    all[3].act = use_the_per_thread_stream;
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        all[0].handed[kind] = TAKE_WITH(scene->stream, DATA, .kind = (gpumem_kind)kind);
        PAINT(scene->stream, all[0].handed[kind], 1);
    }
    for (int i = 0; i < NEIGHBOURS; i++) {
        all[i].scene = scene;
        all[i].allowed = 1;
        CHECK(pthread_create(&all[i].thread, NULL, live, &all[i]) == 0);
    }
}

static void finish_round(neighbour *all)
{
    for (int i = 0; i < NEIGHBOURS; i++)
        while (all[i].rounds < all[i].allowed)
            usleep(200);
}

static void next_round(neighbour *all)
{
    finish_round(all);
    for (int i = 0; i < NEIGHBOURS; i++)
        all[i].allowed++;
}

static void stop_neighbours(neighbour *all)
{
    for (int i = 0; i < NEIGHBOURS; i++) {
        all[i].finished = true;
        pthread_join(all[i].thread, NULL);
    }
}

CAPTURE_TEST(other_threads_allocate_release_and_trim_meanwhile)
{
    neighbour all[NEIGHBOURS] = {0};
    start_neighbours(all, scene);
    next_round(all);
    scene_begin(scene);
    for (uint64_t slot = 0; slot < 3; slot++) {
        next_round(all);
        scene_relay(scene, scene->stream, slot);
    }
    next_round(all);
    void *graph = scene_end(scene);
    next_round(all);
    scene_replay(scene, graph, 3);
    stop_neighbours(all);
    DRIVER(destroy_executable, graph);
}

/* Here gpumem has to ask the driver, so no call may be under way as the capture begins. */
CAPTURE_TEST(other_threads_also_spare_a_capture_that_has_no_arena)
{
    neighbour all[NEIGHBOURS] = {0};
    start_neighbours(all, scene);
    finish_round(all);
    DRIVER(begin, scene->native, scene->mode);
    kernel_copy(scene->native, gpumem_buffer_address(scene->output),
                gpumem_buffer_address(scene->input), DATA);
    for (int round = 0; round < 3; round++)
        next_round(all);
    finish_round(all);
    void *graph = finish_capture(scene->native);
    stop_neighbours(all);
    scene_replay(scene, graph, 1);
    DRIVER(destroy_executable, graph);
}

static void *use_default_stream_twice(void *argument)
{
    neighbour *self = argument;
    use_the_per_thread_stream(self, 0);
    self->rounds++;
    while (!self->allowed)
        usleep(200);
    use_the_per_thread_stream(self, 1);
    gpumem_stream_release(self->stream);
    return NULL;
}

/* Entering the arena signals the other thread's stream, which it can only by the legacy one. */
CAPTURE_TEST(a_default_stream_that_was_signalled_from_outside_goes_on_working)
{
    neighbour other = {.scene = scene};
    CHECK(pthread_create(&other.thread, NULL, use_default_stream_twice, &other) == 0);
    while (!other.rounds)
        usleep(200);
    scene_begin(scene);
    other.allowed++;
    pthread_join(other.thread, NULL);
    DRIVER(destroy_executable, scene_end(scene));
}

/* Each call would have the legacy stream wait for the held one. The host may wait instead. */
CAPTURE_TEST(the_legacy_stream_is_not_made_to_wait_for_pending_memory)
{
    gpumem_stream *held = scene->rig.stream;
    gpumem_stream *legacy = NULL;
    gpumem_buffer *borrowed = NULL;
    gpumem_fence fence;
    MUST(gpumem_stream_wrap(scene->rig.device, NULL, &legacy));
    set_budget(&scene->rig, 4 * MIB);
    gpumem_buffer *buffers[] = {TAKE(held, 2 * MIB), TAKE(held, 2 * MIB)};
    MUST(gpumem_fill(held, buffers[0], 0, 0, DATA));
    gate *gate = gate_close(held, 20);
    release_all(buffers, COUNT(buffers));
    buffers[0] = TAKE(held, 2 * MIB);
    MUST(gpumem_stream_mark(held, &fence));
    scene_begin(scene);
    MUST(gpumem_buffer_use(buffers[0], legacy));
    MUST(gpumem_stream_wait(legacy, fence));
    MUST(gpumem_alloc(legacy, 2 * MIB, &borrowed));
    gate_open(gate);
    DRIVER(destroy_executable, scene_end(scene));
    gpumem_buffer_release(borrowed);
    release_all(buffers, COUNT(buffers));
    gpumem_stream_release(legacy);
}

CAPTURE_TEST(transfers_on_the_legacy_stream_are_refused_if_they_would_invalidate_it)
{
    gpumem_status wanted = scene->blocking ? GPUMEM_ERROR_BAD_STATE : GPUMEM_OK;
    gpumem_stream *legacy = NULL;
    gpumem_buffer *made[5] = {0};
    gpumem_alloc_options zeroed = {.struct_size = sizeof zeroed, .flags = GPUMEM_ALLOC_ZEROED};
    MUST(gpumem_stream_wrap(scene->rig.device, NULL, &legacy));
    made[0] = TAKE(legacy, 2);
    PAINT(legacy, made[0], 1);
    scene_begin(scene);
    EQUAL(gpumem_fill(legacy, made[0], 0, 2, 1), wanted);
    if (wanted)
        CONTAINS(gpumem_last_error(), "would invalidate the graph");
    EQUAL(gpumem_write(legacy, made[0], 0, "\2", 1), wanted);
    EQUAL(gpumem_copy(legacy, made[0], 1, made[0], 0, 1), wanted);
    EQUAL(gpumem_clone(legacy, made[0], &made[1]), wanted);
    EQUAL(gpumem_upload(legacy, "\2", 1, &made[2]), wanted);
    EQUAL(gpumem_read_staged(legacy, made[0], 0, 1, &made[3]), wanted);
    EQUAL(gpumem_alloc_with(legacy, 1, &zeroed, &made[4]), wanted);
    DRIVER(destroy_executable, scene_end(scene));
    HOLDS(legacy, made[0], wanted ? 1 : 2);
    release_all(made, COUNT(made));
    gpumem_stream_release(legacy);
}

PLAIN_TEST(capture, the_checking_mode_spares_it)
{
    need_cuda_or_hip();
    native_context_enter(0);
    rig rig = rig_open("chunked", "[runtime]\ncheck = on\n");
    void *native = NULL;
    gpumem_stream *streams[2] = {0};
    DRIVER(create_stream, &native, 0);
    MUST(gpumem_stream_wrap(rig.device, native, &streams[0]));
    MUST(gpumem_stream_wrap(rig.device, NULL, &streams[1]));
    gpumem_buffer_release(TAKE(streams[0], DATA));
    gpumem_buffer *earlier[] = {TAKE(streams[0], DATA), TAKE(streams[1], DATA)};

    DRIVER(begin, native, MODE_GLOBAL);
    gpumem_buffer_release(TAKE(streams[1], DATA));
    gpumem_buffer_release(TAKE(rig.stream, DATA));
    release_all(earlier, COUNT(earlier));
    gpumem_buffer_release(TAKE(streams[0], 1));
    DRIVER(destroy_executable, finish_capture(native));
    await_no_memory(&rig);

    gpumem_stream_release(streams[0]);
    gpumem_stream_release(streams[1]);
    native_stream_destroy(native);
    rig_close(&rig);
    native_context_leave(0);
}
