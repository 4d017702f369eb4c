/* What the tests of the public API share. */
#include "api/support.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    CHANCE_NS = 20 * 1000 * 1000
};

static const char *current_heap = "no";
char circumstances[80];

void fail_at(const char *file, int line, const char *format, ...)
{
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cr_assert_fail("%s:%d, %s heap%s: %s", file, line, current_heap, circumstances, message);
    abort();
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
    rig_expect_empty(rig);
    if (fake)
        EQUAL(fake->usage(0).device_bytes + fake->usage(0).host_bytes, 0);
    rig_release(rig);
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

void run_on_each_heap(void (*body)(rig *rig), const char *settings)
{
    backend_prepare();
    for (size_t i = 0; i < COUNT(heaps); i++) {
        if (!has_heap(heaps[i]))
            continue;
        rig rig = rig_open(heaps[i], settings);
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
