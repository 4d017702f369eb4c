/* Threads that allocate on CUDA streams of their own making, and free each other's memory, while
 * one more reads statistics and trims. In the second half they capture graphs too.
 *
 * The fake driver runs work as late as it can. So the fill that each free leaves queued lands on
 * the next tenant's stamp, unless the memory was held back for it. */
#include "fake/fake_cuda.h"
#include "hazards/plain.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum {
    WORKERS = 4,
    VISITS = 6,  /* for each, every thread opens the device and releases it */
    ROUNDS = 40, /* of a visit */
    NEVER = 2 * VISITS,
    KEPT = 4,
    MAILBOXES = 4,
    MOST_LIVE = WORKERS * (KEPT + 3) + MAILBOXES,
    LARGEST = 6 << 20,
    STAMP_SIZE = 8,
    SECONDS_ALLOWED = 240
};

enum {
    NON_BLOCKING = 1,
    WITHOUT_TIMING = 2,
    CAPTURE_THREAD_LOCAL = 1,
    CAPTURE_RELAXED = 2
};

#define FUNCTIONS(X)                                                                               \
    X(cuInit, unsigned)                                                                            \
    X(cuDevicePrimaryCtxRetain, void **, int)                                                      \
    X(cuDevicePrimaryCtxRelease_v2, int)                                                           \
    X(cuCtxPushCurrent_v2, void *)                                                                 \
    X(cuCtxPopCurrent_v2, void **)                                                                 \
    X(cuStreamCreate, void **, unsigned)                                                           \
    X(cuStreamDestroy_v2, void *)                                                                  \
    X(cuStreamSynchronize, void *)                                                                 \
    X(cuStreamWaitEvent, void *, void *, unsigned)                                                 \
    X(cuEventCreate, void **, unsigned)                                                            \
    X(cuEventRecord, void *, void *)                                                               \
    X(cuEventDestroy_v2, void *)                                                                   \
    X(cuMemsetD8Async, uint64_t, unsigned char, size_t, void *)                                    \
    X(cuMemcpyAsync, uint64_t, uint64_t, size_t, void *)                                           \
    X(cuStreamBeginCapture_v2, void *, int)                                                        \
    X(cuStreamEndCapture, void *, void **)                                                         \
    X(cuGraphInstantiateWithFlags, void **, void *, unsigned long long)                            \
    X(cuGraphCreate, void **, unsigned)                                                            \
    X(cuGraphLaunch, void *, void *)                                                               \
    X(cuGraphDestroy, void *)                                                                      \
    X(cuGraphExecDestroy, void *)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member */
#define MEMBER(name, ...) int (*name)(__VA_ARGS__);
#define LOAD(name, ...) REQUIRE((*(void **)&cuda.name = dlsym(library, #name)));
#define CUDA(name, ...) REQUIRE(cuda.name(__VA_ARGS__) == 0)

static struct {
    FUNCTIONS(MEMBER)
} cuda;

/* An allocation that has its stamp at both ends. */
typedef struct parcel {
    gpumem_buffer *buffer; /* NULL if it came from gpumem_malloc_on */
    void *pointer;
    uint64_t size;
    uint8_t stamp;
    void *stamped; /* an event */
} parcel;

typedef struct worker {
    unsigned seed;
    gpumem_device *device;
    void *stream;
    parcel *kept[KEPT];
    void *graph; /* stamps `result` from memory that only the graph holds */
    parcel *result;
} worker;

static const struct fake_control *fake;
static void *context;
static gpumem_runtime *runtime;
static unsigned first_capturing_visit;
static _Atomic(parcel *) mailboxes[MAILBOXES];
static atomic_uint visits_ended; /* by all workers together */
static pthread_barrier_t leaving;

static unsigned roll(worker *self, unsigned limit)
{
    return (unsigned)rand_r(&self->seed) % limit;
}

static uint64_t end_of(const parcel *item, int end)
{
    return (uintptr_t)item->pointer + (end ? item->size - STAMP_SIZE : 0);
}

static void fill_ends(worker *self, const parcel *item, uint8_t byte)
{
    for (int end = 0; end < 2; end++)
        CUDA(cuMemsetD8Async, end_of(item, end), byte, STAMP_SIZE, self->stream);
}

static parcel *allocate(worker *self)
{
    parcel *item = calloc(1, sizeof *item);
    REQUIRE(item);
    item->size = STAMP_SIZE + roll(self, roll(self, 4) ? 4096 : LARGEST - STAMP_SIZE);
    item->stamp = (uint8_t)(1 + roll(self, UINT8_MAX));
    if (roll(self, 3)) {
        SUCCEEDS(gpumem_malloc_on(self->device, self->stream, item->size, 0, &item->pointer));
    } else {
        gpumem_alloc_options options = {.struct_size = sizeof options, .client = roll(self, 2)};
        SUCCEEDS(gpumem_alloc_on(self->device, self->stream, item->size, &options, &item->buffer));
        item->pointer = (void *)(uintptr_t)gpumem_buffer_address(item->buffer);
    }
    fill_ends(self, item, item->stamp);
    return item;
}

static parcel *allocate_for_any_stream(worker *self)
{
    parcel *item = allocate(self);
    CUDA(cuEventCreate, &item->stamped, WITHOUT_TIMING);
    CUDA(cuEventRecord, item->stamped, self->stream);
    return item;
}

static void release(worker *self, parcel *item)
{
    if (item->buffer)
        gpumem_buffer_release(item->buffer);
    else
        SUCCEEDS(gpumem_free_on(self->device, self->stream, item->pointer));
    free(item);
}

static void check(worker *self, const parcel *item)
{
    CUDA(cuStreamSynchronize, self->stream);
    for (int end = 0; end < 2; end++) {
        uint8_t seen[STAMP_SIZE];
        REQUIRE(fake->peek(seen, end_of(item, end), sizeof seen));
        for (size_t i = 0; i < sizeof seen; i++)
            REQUIRE(seen[i] == item->stamp);
    }
}

/* The item may come from any stream, even one that has been destroyed. */
static void check_and_scribble(worker *self, parcel *item)
{
    CUDA(cuStreamWaitEvent, self->stream, item->stamped, 0);
    CUDA(cuEventDestroy_v2, item->stamped);
    check(self, item);
    fill_ends(self, item, 0);
    if (item->buffer)
        SUCCEEDS(item->stamp % 2 ? gpumem_buffer_record_use_anywhere(item->buffer)
                                 : gpumem_buffer_record_use_on(item->buffer, self->stream));
}

static void consume(worker *self, parcel *item)
{
    if (!item)
        return;
    check_and_scribble(self, item);
    release(self, item);
}

static void play_round(worker *self)
{
    parcel *passing = allocate(self);
    fill_ends(self, passing, 0);
    release(self, passing);

    parcel **place = &self->kept[roll(self, KEPT)];
    parcel *oldest = *place;
    *place = allocate_for_any_stream(self);
    consume(self,
            roll(self, 2) ? oldest : atomic_exchange(&mailboxes[roll(self, MAILBOXES)], oldest));
}

/* Others have allocated since the capture, and must not have been given the graph's memory. */
static void launch_and_end_graph(worker *self)
{
    if (!self->graph)
        return;
    CUDA(cuStreamWaitEvent, self->stream, self->result->stamped, 0);
    CUDA(cuGraphLaunch, self->graph, self->stream);
    CUDA(cuGraphExecDestroy, self->graph);
    self->graph = NULL;
    consume(self, self->result);
}

static void capture(worker *self)
{
    launch_and_end_graph(self);
    self->result = allocate_for_any_stream(self);
    CUDA(cuStreamBeginCapture_v2, self->stream,
         roll(self, 2) ? CAPTURE_THREAD_LOCAL : CAPTURE_RELAXED);
    parcel *scratch = allocate(self);
    scratch->stamp = self->result->stamp = (uint8_t)(self->result->stamp % UINT8_MAX + 1);
    fill_ends(self, scratch, scratch->stamp);
    for (int end = 0; end < 2; end++)
        CUDA(cuMemcpyAsync, end_of(self->result, end), end_of(scratch, end), STAMP_SIZE,
             self->stream);
    fill_ends(self, scratch, 0);
    release(self, scratch);
    void *graph = NULL;
    CUDA(cuStreamEndCapture, self->stream, &graph);
    CUDA(cuGraphInstantiateWithFlags, &self->graph, graph, 0);
    CUDA(cuGraphDestroy, graph);
}

/* All leave at once and come straight back, so that opening meets closing. After an even visit the
 * mailboxes keep the device open. After an odd one the last to hold it may be a buffer. */
static void leave(worker *self, unsigned visit)
{
    gpumem_buffer *last = NULL;
    SUCCEEDS(gpumem_alloc_on(self->device, self->stream, STAMP_SIZE, NULL, &last));
    launch_and_end_graph(self);
    for (size_t i = 0; i < KEPT; i++) {
        consume(self, self->kept[i]);
        self->kept[i] = NULL;
    }
    for (size_t i = 0; visit % 2 && i < MAILBOXES; i++)
        consume(self, atomic_exchange(&mailboxes[i], NULL));
    CUDA(cuStreamDestroy_v2, self->stream);
    visits_ended++;
    pthread_barrier_wait(&leaving);
    gpumem_device_release(self->device);
    gpumem_buffer_release(last);
}

static void *work(void *number)
{
    worker self = {.seed = (unsigned)(uintptr_t)number};
    CUDA(cuCtxPushCurrent_v2, context);
    for (unsigned visit = 0; visit < VISITS; visit++) {
        SUCCEEDS(gpumem_device_open(runtime, "cuda", &self.device));
        CUDA(cuStreamCreate, &self.stream, NON_BLOCKING);
        for (unsigned round = 0; round < ROUNDS; round++) {
            play_round(&self);
            if (visit >= first_capturing_visit && !roll(&self, 8))
                capture(&self);
            if (roll(&self, 8))
                continue;
            if (roll(&self, 2))
                SUCCEEDS(gpumem_device_end_stream(self.device, self.stream));
            CUDA(cuStreamDestroy_v2, self.stream);
            CUDA(cuStreamCreate, &self.stream, NON_BLOCKING);
        }
        leave(&self, visit);
    }
    CUDA(cuCtxPopCurrent_v2, &(void *){NULL});
    return NULL;
}

static gpumem_stats stats_of(gpumem_device *device)
{
    gpumem_stats stats = {.struct_size = sizeof stats};
    SUCCEEDS(gpumem_device_stats(device, GPUMEM_KIND_STORAGE, &stats));
    return stats;
}

/* A process's first graph ends its fences for good, so this comes while they are being made. It is
 * no capture, because a fence that is already under way would spoil one. */
static void make_empty_graph(void)
{
    void *graph = NULL;
    CUDA(cuCtxPushCurrent_v2, context);
    CUDA(cuGraphCreate, &graph, 0);
    CUDA(cuGraphDestroy, graph);
    CUDA(cuCtxPopCurrent_v2, &(void *){NULL});
}

static void observe(void)
{
    gpumem_status (*const chores[])(gpumem_device *) = {
        gpumem_device_reset_peaks, gpumem_device_trim, gpumem_device_reset_peaks,
        gpumem_device_sync};
    for (unsigned visit = 0, turn = 0; visit < VISITS; visit++) {
        gpumem_device *device = NULL;
        SUCCEEDS(gpumem_device_open(runtime, "cuda", &device));
        if (visit + 1 == first_capturing_visit)
            make_empty_graph();
        for (; visits_ended < (visit + 1) * WORKERS; usleep(1000)) {
            REQUIRE(stats_of(device).peak_live_bytes <= (uint64_t)MOST_LIVE * LARGEST);
            SUCCEEDS(chores[turn++ % (sizeof chores / sizeof *chores)](device));
        }
        if (visit % 2) { /* only each worker's last buffer is left */
            SUCCEEDS(gpumem_device_reset_peaks(device));
            gpumem_stats stats = stats_of(device);
            REQUIRE(stats.live_count == WORKERS);
            REQUIRE(stats.peak_live_bytes == (uint64_t)WORKERS * STAMP_SIZE);
        }
        pthread_barrier_wait(&leaving);
        gpumem_device_release(device);
    }
}

static void run(const char *settings, unsigned captures_from)
{
    gpumem_runtime_options options = {.struct_size = sizeof options, .config_text = settings};
    SUCCEEDS(gpumem_runtime_create(&options, &runtime));
    CUDA(cuDevicePrimaryCtxRetain, &context, 0);
    first_capturing_visit = captures_from;
    visits_ended = 0;
    pthread_t threads[WORKERS];
    for (uintptr_t i = 0; i < WORKERS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    observe();
    for (size_t i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
    gpumem_runtime_release(runtime);

    /* The device closes in the background once its work is done. The alarm ends a leak. */
    fake->run();
    while (fake->usage(0).contexts > 1)
        usleep(1000);
    CUDA(cuDevicePrimaryCtxRelease_v2, 0);
    struct fake_usage usage = fake->usage(0);
    REQUIRE(memcmp(&usage, &(struct fake_usage){0}, sizeof usage) == 0);
    require(!fake->violations(), fake->first_violation(), __FILE__, __LINE__);
}

int main(void)
{
    alarm(SECONDS_ALLOWED); /* ends a deadlock */
    REQUIRE((fake = fake_cuda_load()));
    void *library = dlopen(FAKE_CUDA_PATH, RTLD_NOW);
    FUNCTIONS(LOAD)
    CUDA(cuInit, 0);
    pthread_barrier_init(&leaving, NULL, WORKERS + 1);

    const char *const heaps[] = {"[storage]\nheap = paged\n", "[storage]\nheap = chunked\n"};
    run(heaps[0], NEVER);
    run(heaps[1], NEVER);
    REQUIRE(fake->calls("cuCtxRecordEvent"));
    run(heaps[0], 2);
    run(heaps[1], 0);
    return 0;
}
