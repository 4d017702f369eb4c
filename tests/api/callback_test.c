/* When the application's callbacks run, and what a transfer that lacks staging waits for. */
#include "api/bytes.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    SIZE = 4096
};

/* A device, memory to import, and a transfer that cannot do without staging. */
typedef struct scene {
    rig rig;
    uint64_t memory;
    gpumem_buffer *target;
    uint8_t *data;
    int fd;
    atomic_uint calls;
    sem_t entered;
    sem_t may_return;
    pthread_t thread;
} scene;

static void open_scene(scene *scene)
{
    *scene = (struct scene){.rig = rig_open("auto", ""), .data = noise(SIZE, 3)};
    scene->memory = native_memory_create(SIZE);
    scene->target = TAKE(scene->rig.stream, SIZE);
    scene->fd = file_of(scene->data, SIZE);
    sem_init(&scene->entered, 0, 0);
    sem_init(&scene->may_return, 0, 0);
}

static void close_scene(scene *scene)
{
    gpumem_buffer_release(scene->target);
    rig_expect_empty(&scene->rig);
    native_memory_destroy(scene->memory);
    rig_release(&scene->rig);
    close(scene->fd);
    free(scene->data);
}

static gpumem_buffer *import(scene *scene, void (*release)(void *))
{
    gpumem_buffer *buffer = NULL;
    MUST(gpumem_buffer_import(scene->rig.stream, scene->memory, 0, SIZE, release, scene, &buffer));
    return buffer;
}

static gpumem_status transfer(scene *scene)
{
    return gpumem_write_file(scene->rig.stream, scene->target, 0, scene->fd, 0, SIZE);
}

static gpumem_layout padded_layout(void)
{
    gpumem_shape shape = {2, 1, GPUMEM_STRATEGY_OPTIMIZED, {4, 100}};
    gpumem_layout layout;
    MUST(gpumem_layout_plan(GPUMEM_POLICY_PITCHED, 256, &shape, 1, &layout, NULL));
    return layout;
}

static void set_staging_budget(scene *scene, uint64_t bytes)
{
    MUST(gpumem_device_set_budget(scene->rig.device, GPUMEM_KIND_STAGING, bytes));
}

static void count(void *context)
{
    ((scene *)context)->calls++;
}

static void block(void *context)
{
    scene *scene = context;
    sem_post(&scene->entered);
    CHECK(sem_wait(&scene->may_return) == 0);
}

/* Returns once `body`, on another thread, is inside the callback above. */
static void start_blocking(scene *scene, void *(*body)(void *))
{
    CHECK(pthread_create(&scene->thread, NULL, body, scene) == 0);
    CHECK(sem_wait(&scene->entered) == 0);
}

static void stop_blocking(scene *scene)
{
    sem_post(&scene->may_return);
    pthread_join(scene->thread, NULL);
}

static void *sync_stream(void *context)
{
    MUST(gpumem_stream_sync(((scene *)context)->rig.stream));
    return NULL;
}

PLAIN_TEST(callback, a_fence_wait_runs_those_that_it_covers)
{
    scene scene;
    open_scene(&scene);
    gpumem_fence fence;
    gpumem_buffer *buffer = import(&scene, count);
    gate *gate = HOLD(scene.rig.stream);
    PAINT(scene.rig.stream, buffer, 1);
    gpumem_buffer_release(buffer);
    MUST(gpumem_stream_mark(scene.rig.stream, &fence));
    FAILS(TIMEOUT, gpumem_fence_wait(fence, 0));
    EQUAL(scene.calls, 0);
    LET_GO(gate);
    MUST(gpumem_fence_wait(fence, GPUMEM_FOREVER));
    EQUAL(scene.calls, 1);
    close_scene(&scene);
}

static void block_the_first_time(void *context)
{
    if (((scene *)context)->calls++ == 0)
        block(context);
}

PLAIN_TEST(callback, one_that_blocks_holds_up_no_call_and_no_other_callback)
{
    scene scene;
    open_scene(&scene);
    gpumem_buffer *buffers[] = {import(&scene, block_the_first_time),
                                import(&scene, block_the_first_time)};
    release_all(buffers, COUNT(buffers));
    start_blocking(&scene, sync_stream);
    sync_stream(&scene);
    EQUAL(scene.calls, 2);
    MUST(gpumem_device_trim(scene.rig.device));
    stop_blocking(&scene);
    close_scene(&scene);
}

static void transfer_in_vain(void *context)
{
    FAILS(OVER_BUDGET, transfer(context));
    count(context);
}

/* Waits without a call that runs callbacks, so that the next transfer finds this one due. */
static void make_due(scene *scene, void (*release)(void *))
{
    gpumem_buffer *flag = TAKE_WITH(scene->rig.stream, 1, .kind = GPUMEM_KIND_PINNED);
    gpumem_buffer_release(import(scene, release));
    PAINT(scene->rig.stream, flag, 1);
    EQUAL(*MAP(flag), 1);
    gpumem_buffer_release(flag);
}

PLAIN_TEST(callback, one_that_runs_inside_a_transfer_may_transfer)
{
    scene scene;
    open_scene(&scene);
    make_due(&scene, transfer_in_vain);
    set_staging_budget(&scene, 0);
    FAILS(OVER_BUDGET, transfer(&scene));
    EQUAL(scene.calls, 1);
    close_scene(&scene);
}

static void *transfer_on_thread(void *context)
{
    transfer_in_vain(context);
    return NULL;
}

PLAIN_TEST(callback, one_that_blocks_inside_a_transfer_holds_up_no_other_transfer)
{
    scene scene;
    open_scene(&scene);
    make_due(&scene, block);
    set_staging_budget(&scene, 0);
    start_blocking(&scene, transfer_on_thread);
    transfer_in_vain(&scene);
    stop_blocking(&scene);
    close_scene(&scene);
}

static void *download_rows(void *context)
{
    scene *scene = context;
    gpumem_layout layout = padded_layout();
    MUST(gpumem_tensor_read(scene->rig.stream, scene->data, scene->target, &layout));
    return NULL;
}

/* The held stream stands for work that ends only after this thread's next launch. */
PLAIN_TEST(callback, a_transfer_gives_up_on_staging_that_a_stuck_stream_holds)
{
    need_queues(2);
    scene scene;
    open_scene(&scene);
    gpumem_stream *other = new_stream(&scene.rig);
    gpumem_buffer *target = TAKE(other, SIZE);
    download_rows(&scene);
    gate *gate = HOLD(scene.rig.stream);
    CHECK(pthread_create(&scene.thread, NULL, download_rows, &scene) == 0);
    while (!stats_of(&scene.rig, GPUMEM_KIND_STAGING).live_count)
        usleep(1000);
    set_staging_budget(&scene, 0);
    FAILS(OVER_BUDGET, gpumem_write_file(other, target, 0, scene.fd, 0, SIZE));
    LET_GO(gate);
    pthread_join(scene.thread, NULL);
    gpumem_buffer_release(target);
    gpumem_stream_release(other);
    close_scene(&scene);
}

static void sync_without_nesting(void *context)
{
    scene *scene = context;
    unsigned calls = ++scene->calls;
    sync_stream(scene);
    EQUAL(scene->calls, calls);
    gpumem_buffer_release(import(scene, count));
    sync_stream(scene);
    EQUAL(scene->calls, calls + 1);
}

PLAIN_TEST(callback, a_sync_inside_one_runs_only_those_that_fell_due_since)
{
    scene scene;
    open_scene(&scene);
    gpumem_buffer *buffers[8];
    for (size_t i = 0; i < COUNT(buffers); i++)
        buffers[i] = import(&scene, sync_without_nesting);
    release_all(buffers, COUNT(buffers));
    sync_stream(&scene);
    EQUAL(scene.calls, 2 * COUNT(buffers));
    close_scene(&scene);
}

/* Transfers, which would never end if the caller still had the staging pool to itself. */
static int make_room_at_the_third_call(void *context, gpumem_kind kind, uint64_t size,
                                       uint32_t attempt)
{
    scene *scene = context;
    CHECK(kind == GPUMEM_KIND_STAGING && size == SIZE && attempt == ++scene->calls);
    FAILS(OVER_BUDGET, transfer(scene));
    if (attempt == 3)
        set_staging_budget(scene, 64 * MIB);
    return attempt <= 3;
}

PLAIN_TEST(callback, a_transfer_without_staging_asks_for_room)
{
    scene scene;
    open_scene(&scene);
    MUST(gpumem_device_set_oom_callback(scene.rig.device, make_room_at_the_third_call, &scene));
    set_staging_budget(&scene, 0);
    MUST(transfer(&scene));
    EQUAL(scene.calls, 3);
    MATCHES(scene.rig.stream, scene.target, scene.data);
    close_scene(&scene);
}

static int give_up(void *context, gpumem_kind kind, uint64_t size, uint32_t attempt)
{
    CHECK(kind == GPUMEM_KIND_STAGING && size && attempt == 1);
    count(context);
    return 0;
}

PLAIN_TEST(callback, a_padded_download_asks_for_room_once_and_names_the_budget)
{
    scene scene;
    open_scene(&scene);
    gpumem_layout layout = padded_layout();
    MUST(gpumem_device_set_oom_callback(scene.rig.device, give_up, &scene));
    set_staging_budget(&scene, 0);
    FAILS(OVER_BUDGET, gpumem_tensor_read(scene.rig.stream, scene.data, scene.target, &layout));
    CONTAINS(gpumem_last_error(), "staging");
    EQUAL(scene.calls, 1);
    close_scene(&scene);
}
