/* Threads that move data and release each other's buffers while one trims and reports. It is a
 * plain program because Criterion does not run under ThreadSanitizer. */
#include "api/backend.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define MUST(call) CHECK((call) == GPUMEM_OK)
#define MIB ((uint64_t)1 << 20)

enum {
    WORKERS = 4,
    MAILBOXES = 24,
    ROUNDS = 1500,
    ROUNDS_A_TRANSFER = 50,
    LARGEST_TRANSFER = 3 << 20,
    BUDGET_MIB = 64,
    SECONDS_ALLOWED = 240
};

/* A buffer on its way to another thread, with all that it takes to check it. */
typedef struct parcel {
    gpumem_buffer *buffer; /* NULL if it travels as `pointer` */
    void *pointer;
    gpumem_fence marked; /* retains its stream */
    uint64_t mark;
} parcel;

static gpumem_device *device;
static gpumem_stream *shared_stream;
static _Atomic(parcel *) mailboxes[MAILBOXES];
static atomic_uint checked;
static atomic_uint moved;
static atomic_bool finished;
static uint8_t source[2 * LARGEST_TRANSFER];
static FILE *source_file;

static void check(bool holds, const char *what, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d: %s is false; the last error was: %s\n", line, what,
            gpumem_last_error());
    abort();
}

static uint64_t roll(unsigned *seed, uint64_t limit)
{
    return (uint64_t)rand_r(seed) % limit;
}

static gpumem_status allocate(gpumem_stream *stream, unsigned *seed, gpumem_buffer **out)
{
    static const gpumem_alloc_options options[] = {{.flags = GPUMEM_ALLOC_PERSISTENT},
                                                   {.flags = GPUMEM_ALLOC_DEDICATED},
                                                   {.kind = GPUMEM_KIND_PINNED},
                                                   {.alignment = MIB},
                                                   {.tag = "tagged"}};
    uint64_t size = 2 * sizeof(uint64_t) + roll(seed, (12 * MIB) >> (4 * roll(seed, 4)));
    if (roll(seed, 3))
        return gpumem_alloc(stream, size, out);
    return gpumem_alloc_with(stream, size, &options[roll(seed, sizeof options / sizeof *options)],
                             out);
}

static parcel *pack(gpumem_stream *stream, unsigned *seed)
{
    gpumem_buffer *buffer = NULL;
    gpumem_status status = allocate(stream, seed, &buffer);
    CHECK(!status || status == GPUMEM_ERROR_OVER_BUDGET);
    if (status)
        return NULL;
    parcel *parcel = calloc(1, sizeof *parcel);
    CHECK(parcel);
    parcel->mark = roll(seed, RAND_MAX);
    uint64_t size = gpumem_buffer_size(buffer);
    MUST(gpumem_write(stream, buffer, 0, &parcel->mark, sizeof parcel->mark));
    MUST(gpumem_fill(stream, buffer, size - 1, (uint8_t)parcel->mark, 1));
    MUST(gpumem_stream_mark(gpumem_stream_retain(stream), &parcel->marked));
    uint64_t way = roll(seed, 4);
    if (way == 0) {
        uint64_t address = 0;
        MUST(gpumem_buffer_leak(buffer, &address));
        parcel->pointer = (void *)(uintptr_t)address;
    } else if (way == 1) {
        MUST(gpumem_buffer_slice(buffer, 0, size, &parcel->buffer));
        gpumem_buffer_release(buffer);
    } else {
        parcel->buffer = buffer;
    }
    return parcel;
}

static void verify(gpumem_stream *stream, const parcel *parcel, gpumem_buffer *buffer)
{
    uint64_t first = 0;
    uint8_t last = 0;
    MUST(gpumem_stream_wait(stream, parcel->marked));
    MUST(gpumem_read(stream, &first, buffer, 0, sizeof first));
    MUST(gpumem_read(stream, &last, buffer, gpumem_buffer_size(buffer) - 1, 1));
    CHECK(first == parcel->mark && last == (uint8_t)parcel->mark);
    /* Left queued, this harms the next tenant if that does not wait for it. */
    MUST(gpumem_fill(stream, buffer, 0, 0xFF, sizeof first));
    atomic_fetch_add(&checked, 1);
}

/* Some parcels go unread, since only a buffer without uses takes the warm path. */
static void unpack(gpumem_stream *stream, parcel *parcel)
{
    if (!parcel)
        return;
    gpumem_buffer *buffer = parcel->buffer;
    if (!buffer)
        MUST(gpumem_buffer_find(device, (uintptr_t)parcel->pointer + 1, &buffer));
    if (parcel->mark % 4)
        verify(stream, parcel, buffer);
    gpumem_stream_release(parcel->marked.stream);
    gpumem_buffer_release(buffer);
    MUST(gpumem_free(stream, parcel->pointer));
    free(parcel);
}

static void check_staged(gpumem_stream *stream, gpumem_buffer *buffer, const uint8_t *wanted)
{
    uint64_t size = gpumem_buffer_size(buffer);
    gpumem_buffer *staged = NULL;
    void *host = NULL;
    MUST(gpumem_read_staged(stream, buffer, 0, size, &staged));
    MUST(gpumem_buffer_map(staged, GPUMEM_FOREVER, &host));
    CHECK(memcmp(host, wanted, size) == 0);
    gpumem_buffer_release(staged);
}

static void transfer(gpumem_stream *stream, unsigned *seed)
{
    uint64_t size = 1 + roll(seed, LARGEST_TRANSFER);
    uint64_t start = roll(seed, LARGEST_TRANSFER);
    gpumem_buffer *buffer = NULL;
    gpumem_status status = gpumem_alloc(stream, size, &buffer);
    CHECK(!status || status == GPUMEM_ERROR_OVER_BUDGET);
    if (status)
        return;
    uint8_t *back = malloc(size);
    CHECK(back);
    MUST(gpumem_buffer_fail(buffer, size / 2, 1, "not yet"));
    CHECK(gpumem_read(stream, back, buffer, 0, size) == GPUMEM_ERROR_FAILED_WRITE);
    if (roll(seed, 2))
        MUST(gpumem_write(stream, buffer, 0, source + start, size));
    else
        MUST(gpumem_write_file(stream, buffer, 0, fileno(source_file), start, size));

    gpumem_buffer *uniform = NULL;
    uint64_t head = size < 300 ? size : 300;
    MUST(gpumem_fill(stream, buffer, 0, 0, head));
    MUST(gpumem_uniform(stream, source + start, head, &uniform));
    MUST(gpumem_copy(stream, buffer, 0, uniform, 0, head));
    gpumem_buffer_release(uniform);
    if (roll(seed, 2)) {
        check_staged(stream, buffer, source + start);
    } else {
        MUST(gpumem_read(stream, back, buffer, 0, size));
        CHECK(memcmp(back, source + start, size) == 0);
    }
    gpumem_buffer_release(buffer);
    free(back);
    atomic_fetch_add(&moved, 1);
}

static void *work(void *argument)
{
    unsigned seed = (unsigned)(uintptr_t)argument;
    gpumem_stream *own = NULL;
    for (int round = 0; round < ROUNDS; round++) {
        if (round % 100 == 0) {
            gpumem_stream_release(own);
            MUST(gpumem_stream_create(device, &own));
        }
        gpumem_stream *stream = roll(&seed, 4) ? own : shared_stream;
        parcel *sent = pack(stream, &seed);
        unpack(stream, atomic_exchange(&mailboxes[roll(&seed, MAILBOXES)], sent));
        if (round % ROUNDS_A_TRANSFER == 0)
            transfer(stream, &seed);
        void *pointer = NULL;
        gpumem_status status = gpumem_malloc(stream, 1 + roll(&seed, 4096), &pointer);
        CHECK(!status || status == GPUMEM_ERROR_OVER_BUDGET);
        MUST(gpumem_free(stream, pointer));
    }
    gpumem_stream_release(own);
    return NULL;
}

static gpumem_stats stats_of(gpumem_kind kind)
{
    gpumem_stats stats = {.struct_size = sizeof stats};
    MUST(gpumem_device_stats(device, kind, &stats));
    return stats;
}

static void *trim(void *unused)
{
    while (!atomic_load(&finished)) {
        char *report = NULL;
        MUST(gpumem_device_trim(device));
        MUST(gpumem_device_report(device, GPUMEM_REPORT_JSON, &report));
        free(report);
        gpumem_stats stats = stats_of(GPUMEM_KIND_STORAGE);
        CHECK(stats.live_bytes + stats.padding_bytes <= stats.reserved_bytes);
        CHECK(stats.peak_reserved_bytes <= BUDGET_MIB * MIB);
        usleep(2000);
    }
    return unused;
}

static void run(const char *heap)
{
    char text[128];
    snprintf(text, sizeof text, "[storage]\nheap = %s\nbudget = %d MiB\n[transfer]\nthreads = 3\n",
             heap, BUDGET_MIB);
    gpumem_runtime_options options = {.struct_size = sizeof options, .config_text = text};
    gpumem_runtime *runtime = NULL;
    MUST(gpumem_runtime_create(&options, &runtime));
    MUST(gpumem_device_open(runtime, backend_name(), &device));
    MUST(gpumem_stream_create(device, &shared_stream));
    atomic_store(&finished, false);
    atomic_store(&checked, 0);
    atomic_store(&moved, 0);

    pthread_t threads[WORKERS + 1];
    for (uintptr_t i = 0; i <= WORKERS; i++)
        CHECK(pthread_create(&threads[i], NULL, i < WORKERS ? work : trim, (void *)i) == 0);
    for (int i = 0; i <= WORKERS; i++) {
        atomic_store(&finished, i == WORKERS);
        pthread_join(threads[i], NULL);
    }
    for (int i = 0; i < MAILBOXES; i++)
        unpack(shared_stream, atomic_exchange(&mailboxes[i], NULL));
    printf("%s, %s heap: %u buffers checked\n", backend_name(), heap, atomic_load(&checked));
    CHECK(atomic_load(&checked) > WORKERS * ROUNDS / 4);
    CHECK(atomic_load(&moved) > WORKERS * ROUNDS / ROUNDS_A_TRANSFER / 4);

    MUST(gpumem_device_trim(device));
    for (gpumem_kind kind = GPUMEM_KIND_STORAGE; kind <= GPUMEM_KIND_PINNED; kind++)
        CHECK(!stats_of(kind).live_count && !stats_of(kind).reserved_bytes);
    gpumem_stream_release(shared_stream);
    gpumem_device_release(device);
    gpumem_runtime_release(runtime);
    const char *complaint = backend_complaint();
    check(!complaint, complaint, __LINE__);
}

int main(void)
{
    alarm(SECONDS_ALLOWED); /* ends a deadlock */
    backend_prepare();
    unsigned seed = 1;
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = (uint8_t)roll(&seed, 128);
    source_file = tmpfile();
    CHECK(source_file && fwrite(source, sizeof source, 1, source_file) == 1);
    CHECK(fflush(source_file) == 0);
    run("paged");
    run("chunked");
    run("exclusive");
    return fclose(source_file);
}
