/* Streams, made and wrapped, and fences. */
#include "api/support.h"

HEAP_TEST(stream, wrapping_knows_a_stream_again)
{
    gpumem_stream *first = NULL;
    if (!(info_of(rig).capabilities & GPUMEM_DEVICE_WRAP_STREAMS)) {
        FAILS(UNSUPPORTED, gpumem_stream_wrap(rig->device, NULL, &first));
        CHECK(strcmp(backend_name(), "vulkan") == 0);
        cr_skip_test("needs streams that can be wrapped, and %s has none", backend_name());
    }
    gpumem_stream *again = NULL;
    MUST(gpumem_stream_wrap(rig->device, gpumem_stream_native(rig->stream), &again));
    CHECK(again == rig->stream && gpumem_stream_device(again) == rig->device);
    gpumem_stream_release(again);

    void *natives[] = {NULL, native_stream_create()};
    for (size_t i = 0; i < COUNT(natives); i++) {
        MUST(gpumem_stream_wrap(rig->device, natives[i], &first));
        MUST(gpumem_stream_wrap(rig->device, natives[i], &again));
        CHECK(first == again && first != rig->stream);
        CHECK(!natives[i] || gpumem_stream_native(first) == natives[i]);
        gpumem_stream_release(again);
        gpumem_buffer *buffer = TAKE(first, MIB);
        PAINT(first, buffer, 5);
        gpumem_stream_release(first);

        /* The native stream outlives its wrapper, with its work in order. */
        MUST(gpumem_stream_wrap(rig->device, natives[i], &again));
        HOLDS(again, buffer, 5);
        gpumem_stream_release(again);
        native_stream_destroy(natives[i]);
        gpumem_buffer_release(buffer);
    }
}

PLAIN_TEST(stream, fences_complete_in_order_or_time_out)
{
    rig rig = rig_open("auto", "");
    gpumem_fence before;
    gpumem_fence after;
    MUST(gpumem_fence_wait((gpumem_fence){0}, 0));
    MUST(gpumem_stream_wait(rig.stream, (gpumem_fence){0}));
    MUST(gpumem_stream_mark(rig.stream, &before));
    gate *gate = HOLD(rig.stream);
    MUST(gpumem_stream_mark(rig.stream, &after));
    CHECK(after.stream == rig.stream && after.value > before.value);
    MUST(gpumem_fence_wait(before, GPUMEM_FOREVER));
    FAILS(TIMEOUT, gpumem_fence_wait(after, 0));
    FAILS(TIMEOUT, gpumem_fence_wait(after, 2000000));
    MUST(gpumem_stream_wait(rig.stream, after));

    gpumem_fence forged = {rig.stream, after.value + 1000};
    FAILS(INVALID_ARGUMENT, gpumem_fence_wait(forged, GPUMEM_FOREVER));
    FAILS(INVALID_ARGUMENT, gpumem_stream_wait(rig.stream, forged));
    FAILS(INVALID_ARGUMENT, gpumem_fence_wait((gpumem_fence){NULL, 1}, 0));
    LET_GO(gate);
    MUST(gpumem_fence_wait(after, GPUMEM_FOREVER - 1));
    MUST(gpumem_fence_wait(after, 0));
    rig_close(&rig);
}

HEAP_TEST(stream, waits_for_a_fence_on_the_device)
{
    gpumem_stream *other = new_stream(rig);
    gpumem_buffer *buffers[] = {TAKE(rig->stream, MIB), TAKE(other, MIB)};
    PAINT(rig->stream, buffers[0], 1);
    gate *gate = HOLD(rig->stream);
    PAINT(rig->stream, buffers[0], 2);
    gpumem_fence fence;
    MUST(gpumem_stream_mark(rig->stream, &fence));
    MUST(gpumem_stream_sync(other));
    MUST(gpumem_stream_wait(other, fence));
    MUST(gpumem_copy(other, buffers[1], 0, buffers[0], 0, MIB));
    CHECK(is_held_back(other));
    LET_GO(gate);
    HOLDS(other, buffers[1], 2);
    release_all(buffers, 2);
    gpumem_stream_release(other);
}
