/* Hazard 37: captures at the pool's limit, while destroyed graphs still have to run. */
#include "hazards/bare.h"

#include <pthread.h>
#include <stdatomic.h>

/* The host runs ahead, so each graph has yet to run when the next one needs its memory. */
PLAIN_TEST(bare, at_the_limit_a_capture_waits_for_graphs_that_were_launched_and_destroyed)
{
    need_cuda_or_hip();
    for (int is_wrapped = 0; is_wrapped < 2; is_wrapped++) {
        rig rig = rig_open("auto", "");
        set_budget(&rig, 4 * SIZE);
        void *native = is_wrapped ? gpumem_stream_native(rig.stream) : native_stream_create();
        native_context_enter(0);
        for (int i = 0; i < 100; i++) {
            DRIVER(begin, native, MODE_GLOBAL);
            uint64_t scratch = is_wrapped ? cycle_wrapped(rig.stream) : cycle(&rig, native, SIZE);
            for (int copies = 0; copies < (fake ? 1 : 200); copies++)
                kernel_copy(native, scratch, scratch + SIZE / 2, fake ? KIB : SIZE / 2);
            void *graph = finish_capture(native);
            DRIVER(launch, graph, native);
            DRIVER(destroy_executable, graph);
        }
        DRIVER(sync_stream, native);
        native_context_leave(0);
        if (!is_wrapped)
            native_stream_destroy(native);
        await_no_memory(&rig);
        rig_close(&rig);
    }
}

typedef struct capturer {
    pthread_t thread;
    const rig *rig;
    int refusals;
} capturer;

static void *capture_and_launch(void *context)
{
    capturer *self = context;
    void *native = native_stream_create();
    native_context_enter(0);
    for (int i = 0; i < 1500; i++) {
        void *scratch = NULL;
        DRIVER(begin, native, MODE_RELAXED);
        if (gpumem_malloc_on(self->rig->device, native, SIZE, 0, &scratch))
            self->refusals++;
        else
            kernel_copy(native, (uintptr_t)scratch, (uintptr_t)scratch + KIB, KIB);
        MUST(gpumem_free_on(self->rig->device, native, scratch));
        void *graph = finish_capture(native);
        DRIVER(launch, graph, native);
        DRIVER(destroy_executable, graph);
    }
    DRIVER(sync_stream, native);
    native_context_leave(0);
    native_stream_destroy(native);
    return NULL;
}

/* One thread may collect the graphs that another has waited for. */
PLAIN_TEST(bare_fake, threads_that_capture_at_the_limit_are_not_refused)
{
    need_fake();
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    set_budget(&rig, 8 * SIZE);
    fake->set_patience(1U << 30);
    capturer all[] = {{.rig = &rig}, {.rig = &rig}, {.rig = &rig}};
    for (size_t i = 0; i < COUNT(all); i++)
        CHECK(pthread_create(&all[i].thread, NULL, capture_and_launch, &all[i]) == 0);
    for (size_t i = 0; i < COUNT(all); i++)
        CHECK(pthread_join(all[i].thread, NULL) == 0);
    EQUAL(all[0].refusals + all[1].refusals + all[2].refusals, 0);
    await_no_memory(&rig);
    rig_close(&rig);
}

typedef struct churner {
    gpumem_stream *stream;
    atomic_int graphs;
    atomic_bool is_to_stop;
} churner;

static void *make_small_graphs(void *context)
{
    churner *self = context;
    void *native = gpumem_stream_native(self->stream);
    native_context_enter(0);
    for (; !self->is_to_stop; self->graphs++) {
        void *scratch = NULL;
        DRIVER(begin, native, MODE_RELAXED);
        MUST(gpumem_malloc(self->stream, KIB, &scratch));
        MUST(gpumem_free(self->stream, scratch));
        DRIVER(destroy_executable, finish_capture(native));
        usleep(5000);
    }
    native_context_leave(0);
    return NULL;
}

/* A live graph holds the room, and the end of each small one looks like a reason to try again. */
PLAIN_TEST(bare_fake, a_request_that_cannot_fit_is_refused_while_other_graphs_come_and_go)
{
    need_fake();
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    set_budget(&rig, 7 * SIZE);
    void *native = native_stream_create();
    native_context_enter(0);
    DRIVER(begin, native, MODE_RELAXED);
    cycle(&rig, native, 4 * SIZE);
    void *graph = finish_capture(native);
    churner other = {.stream = rig.stream};
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, make_small_graphs, &other) == 0);
    while (!other.graphs)
        usleep(1000);
    EQUAL(gpumem_malloc_on(rig.device, native, 4 * SIZE, 0, &(void *){NULL}),
          GPUMEM_ERROR_OVER_BUDGET);
    other.is_to_stop = true;
    CHECK(pthread_join(thread, NULL) == 0);
    DRIVER(destroy_executable, graph);
    native_context_leave(0);
    native_stream_destroy(native);
    await_no_memory(&rig);
    rig_close(&rig);
}

PLAIN_TEST(bare_fake, a_pool_for_each_graph_does_not_pile_up_memory)
{
    need_fake();
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    void *native = native_stream_create();
    native_context_enter(0);
    for (int i = 0; i < 200; i++) {
        gpumem_alloc_options options = {.struct_size = sizeof options, .client = 1};
        gpumem_buffer *scratch = NULL;
        MUST(gpumem_pool_create(rig.device, NULL, &options.pool));
        DRIVER(begin, native, MODE_RELAXED);
        MUST(gpumem_alloc_on(rig.device, native, SIZE, &options, &scratch));
        gpumem_buffer_release(scratch);
        DRIVER(destroy_executable, finish_capture(native));
        gpumem_pool_release(options.pool);
        MUST(gpumem_device_sync(rig.device));
        CHECK(fake->usage(0).device_bytes <= 8 * SIZE);
    }
    native_context_leave(0);
    native_stream_destroy(native);
    await_no_memory(&rig);
    rig_close(&rig);
}

typedef struct graph_cache {
    void *graphs[12];
    size_t count;
} graph_cache;

/* It is slow, so that the request outlasts the time that other threads' graphs could cost it. */
static int evict_a_graph(void *context, gpumem_kind kind, uint64_t size, uint32_t attempt)
{
    (void)kind, (void)size, (void)attempt;
    graph_cache *cache = context;
    if (!cache->count)
        return 0;
    DRIVER(destroy_executable, cache->graphs[--cache->count]);
    usleep(200000);
    return 1;
}

PLAIN_TEST(bare_fake, each_graph_that_the_callback_destroys_makes_room)
{
    need_fake();
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    graph_cache cache = {0};
    void *native = native_stream_create();
    native_context_enter(0);
    for (; cache.count < COUNT(cache.graphs); cache.count++) {
        DRIVER(begin, native, MODE_RELAXED);
        cycle(&rig, native, SIZE);
        cache.graphs[cache.count] = finish_capture(native);
    }
    set_budget(&rig, cache.count * SIZE);
    gpumem_device_set_oom_callback(rig.device, evict_a_graph, &cache);
    cycle(&rig, native, cache.count * SIZE);
    EQUAL(cache.count, 0);
    native_context_leave(0);
    native_stream_destroy(native);
    await_no_memory(&rig);
    rig_close(&rig);
}
