/* What the tests of the public API share. */
#include "api/support.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    CHANCE_NS = 20 * 1000 * 1000
};

const char *const heaps[HEAP_COUNT] = {"paged", "chunked", "exclusive"};
static const char *current_heap = "no";

void fail_at(const char *file, int line, const char *format, ...)
{
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cr_assert_fail("%s:%d, %s heap: %s", file, line, current_heap, message);
    abort();
}

void check_status(const char *file, int line, const char *call, gpumem_status got,
                  gpumem_status wanted)
{
    if (got != wanted)
        fail_at(file, line, "%s gave %s, not %s: %s", call, gpumem_status_name(got),
                gpumem_status_name(wanted), got ? gpumem_last_error() : "");
    if (got && !*gpumem_last_error())
        fail_at(file, line, "%s failed without a message", call);
}

void check_between(const char *file, int line, const char *what, uint64_t got, uint64_t lowest,
                   uint64_t highest)
{
    if (got < lowest || got > highest)
        fail_at(file, line, "%s is %" PRIu64 ", not from %" PRIu64 " to %" PRIu64, what, got,
                lowest, highest);
}

void check_contains(const char *file, int line, const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_at(file, line, "<%s> is not in <%s>", part, text ? text : "");
}

void check_bytes(const char *file, int line, gpumem_stream *stream, gpumem_buffer *buffer,
                 uint64_t offset, uint64_t size, uint8_t byte)
{
    static _Thread_local uint8_t piece[256 * KIB];
    for (uint64_t done = 0; done < size; done += sizeof piece) {
        size_t count = size - done < sizeof piece ? size - done : sizeof piece;
        piece[0] = piece[count - 1] = (uint8_t)~byte;
        check_status(file, line, "the read",
                     gpumem_read(stream, piece, buffer, offset + done, count), GPUMEM_OK);
        if (piece[0] == byte && memcmp(piece, piece + 1, count - 1) == 0)
            continue;
        size_t wrong = 0;
        while (piece[wrong] == byte)
            wrong++;
        fail_at(file, line, "byte %" PRIu64 " is %#x, not %#x", offset + done + wrong, piece[wrong],
                byte);
    }
}

gpumem_buffer *take_at(const char *file, int line, gpumem_stream *stream, uint64_t size,
                       const gpumem_alloc_options *options)
{
    gpumem_buffer *buffer = NULL;
    gpumem_status status = options ? gpumem_alloc_with(stream, size, options, &buffer)
                                   : gpumem_alloc(stream, size, &buffer);
    check_status(file, line, "the allocation", status, GPUMEM_OK);
    check_between(file, line, "the buffer's size", gpumem_buffer_size(buffer), size, size);
    return buffer;
}

static rig open_rig(const char *heap, const char *settings, bool by_name)
{
    if (!has_heap(heap))
        cr_skip_test("needs paging, and this %s device has none", backend_name());
    char text[512];
    snprintf(text, sizeof text, "%s[storage]\nheap = %s\n%s", backend_settings(), heap, settings);
    gpumem_runtime_options options = {.struct_size = sizeof options, .config_text = text};
    rig rig = {.heap = heap};
    current_heap = heap;
    MUST(gpumem_runtime_create(&options, &rig.runtime));
    MUST(by_name ? gpumem_device_open(rig.runtime, backend_name(), &rig.device)
                 : backend_open_device(rig.runtime, &rig.device));
    rig.stream = new_stream(&rig);
    return rig;
}

rig rig_open(const char *heap, const char *settings)
{
    return open_rig(heap, settings, false);
}

rig rig_open_by_name(const char *heap, const char *settings)
{
    return open_rig(heap, settings, true);
}

void rig_close(rig *rig)
{
    MUST(gpumem_device_trim(rig->device));
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        gpumem_stats left = stats_of(rig, (gpumem_kind)kind);
        EQUAL(left.live_count, 0);
        EQUAL(left.live_bytes, 0);
        EQUAL(left.padding_bytes, 0);
        EQUAL(left.reserved_bytes, 0);
        EQUAL(left.address_bytes, 0);
    }
    if (fake)
        EQUAL(fake->usage(0).device_bytes + fake->usage(0).host_bytes, 0);
    gpumem_stream_release(rig->stream);
    gpumem_device_release(rig->device);
    gpumem_runtime_release(rig->runtime);
}

static void check_driver(void)
{
    const char *complaint = backend_complaint();
    cr_assert_null(complaint, "%s heap: %s", current_heap, complaint);
}

void run_plainly(void (*body)(void))
{
    backend_prepare();
    body();
    check_driver();
    backend_finish();
}

void run_on_each_heap(void (*body)(rig *rig))
{
    backend_prepare();
    for (size_t i = 0; i < COUNT(heaps); i++) {
        if (!has_heap(heaps[i]))
            continue;
        rig rig = rig_open(heaps[i], "");
        body(&rig);
        rig_close(&rig);
        check_driver();
    }
    backend_finish();
}

void need_fake(void)
{
    if (!fake)
        cr_skip_test("needs a fake driver, and %s is running without one", backend_name());
}

void need_queues(unsigned count)
{
    if (backend_queue_count() < count)
        cr_skip_test("needs %u independent queues, and this %s device has %u", count,
                     backend_name(), backend_queue_count());
}

bool has_heap(const char *heap)
{
    return strcmp(heap, "paged") != 0 || backend_has_paging();
}

gpumem_device_info info_of(const rig *rig)
{
    gpumem_device_info info = {.struct_size = sizeof info};
    MUST(gpumem_device_get_info(rig->device, &info));
    return info;
}

gpumem_stream *new_stream(const rig *rig)
{
    gpumem_stream *stream = NULL;
    MUST(gpumem_stream_create(rig->device, &stream));
    return stream;
}

gpumem_stats stats_of(const rig *rig, gpumem_kind kind)
{
    gpumem_stats stats = {.struct_size = sizeof stats};
    MUST(gpumem_device_stats(rig->device, kind, &stats));
    return stats;
}

gpumem_stats storage(const rig *rig)
{
    return stats_of(rig, GPUMEM_KIND_STORAGE);
}

void set_budget(const rig *rig, uint64_t bytes)
{
    MUST(gpumem_device_set_budget(rig->device, GPUMEM_KIND_STORAGE, bytes));
}

bool is_heap(const rig *rig, const char *heap)
{
    return strcmp(rig->heap, heap) == 0;
}

void release_all(gpumem_buffer **buffers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        gpumem_buffer_release(buffers[i]);
        buffers[i] = NULL;
    }
}

bool is_held_back(gpumem_stream *stream)
{
    gpumem_fence fence;
    MUST(gpumem_stream_mark(stream, &fence));
    gpumem_status status = gpumem_fence_wait(fence, CHANCE_NS);
    if (status)
        FAILS(TIMEOUT, status);
    return status;
}

void warm_up(gpumem_stream *stream, uint64_t size)
{
    gpumem_buffer *buffer = TAKE(stream, size);
    MUST(gpumem_fill(stream, buffer, 0, 0, 1));
    gpumem_buffer_release(buffer);
    MUST(gpumem_stream_sync(stream));
}

uint64_t random_below(uint64_t *state, uint64_t limit)
{
    uint64_t mixed = *state += 0x9E3779B97F4A7C15;
    mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB;
    return (mixed ^ (mixed >> 31)) % limit;
}
