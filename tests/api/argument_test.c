/* Arguments that are missing or wrong, and structs from other releases. */
#include "api/support.h"

#define REFUSED(call) FAILS(INVALID_ARGUMENT, call)

/* The out-handle starts as rubbish and must come back NULL. */
#define REFUSED_INTO(handle, call) ((handle) = (void *)&(handle), REFUSED(call), CHECK(!(handle)))

PLAIN_TEST(argument, null_is_refused_or_does_nothing)
{
    rig rig = rig_open("auto", "");
    gpumem_buffer *buffer = TAKE(rig.stream, 16);
    gpumem_buffer *made = NULL;
    gpumem_stream *stream = NULL;
    void *pointer = NULL;
    char *text = NULL;
    uint64_t word = 0;
    REFUSED(gpumem_device_open(rig.runtime, backend_name(), NULL));
    REFUSED(gpumem_device_get_info(NULL, &(gpumem_device_info){0}));
    REFUSED(gpumem_device_get_info(rig.device, NULL));
    REFUSED_INTO(stream, gpumem_stream_create(NULL, &stream));
    REFUSED_INTO(stream, gpumem_stream_wrap(NULL, NULL, &stream));
    REFUSED(gpumem_stream_create(rig.device, NULL));
    REFUSED(gpumem_stream_wrap(rig.device, NULL, NULL));
    REFUSED(gpumem_stream_mark(NULL, &(gpumem_fence){0}));
    REFUSED(gpumem_stream_mark(rig.stream, NULL));
    REFUSED(gpumem_stream_wait(NULL, (gpumem_fence){0}));
    REFUSED(gpumem_stream_sync(NULL));

    REFUSED_INTO(made, gpumem_alloc(NULL, 1, &made));
    REFUSED_INTO(made, gpumem_alloc_with(NULL, 1, NULL, &made));
    REFUSED_INTO(made, gpumem_buffer_slice(NULL, 0, 0, &made));
    REFUSED_INTO(made, gpumem_buffer_adopt(NULL, 1, 1, &made));
    REFUSED_INTO(made, gpumem_buffer_find(NULL, 1, &made));
    REFUSED_INTO(made, gpumem_buffer_import(NULL, 1, 0, 1, NULL, NULL, &made));
    REFUSED_INTO(pointer, gpumem_malloc(NULL, 1, &pointer));
    REFUSED(gpumem_alloc(rig.stream, 1, NULL));
    REFUSED(gpumem_alloc_with(rig.stream, 1, NULL, NULL));
    REFUSED(gpumem_buffer_slice(buffer, 0, 0, NULL));
    REFUSED(gpumem_buffer_adopt(rig.device, 1, 1, NULL));
    REFUSED(gpumem_buffer_find(rig.device, 1, NULL));
    REFUSED(gpumem_buffer_import(rig.stream, 1, 0, 1, NULL, NULL, NULL));
    REFUSED(gpumem_malloc(rig.stream, 1, NULL));
    REFUSED(gpumem_free(NULL, &word));
    REFUSED(gpumem_buffer_use(NULL, rig.stream));
    REFUSED(gpumem_buffer_use(buffer, NULL));
    REFUSED(gpumem_buffer_record_use(NULL, rig.stream));
    REFUSED(gpumem_buffer_record_use(buffer, NULL));
    REFUSED(gpumem_buffer_leak(NULL, &word));
    REFUSED(gpumem_buffer_leak(buffer, NULL));
    REFUSED(gpumem_buffer_native(NULL, &word, &word));
    REFUSED(gpumem_buffer_native(buffer, NULL, &word));
    REFUSED(gpumem_buffer_native(buffer, &word, NULL));

    REFUSED(gpumem_write(NULL, buffer, 0, &word, 1));
    REFUSED(gpumem_write(rig.stream, NULL, 0, &word, 1));
    REFUSED(gpumem_write(rig.stream, buffer, 0, NULL, 1));
    REFUSED(gpumem_read(NULL, &word, buffer, 0, 1));
    REFUSED(gpumem_read(rig.stream, NULL, buffer, 0, 1));
    REFUSED(gpumem_read(rig.stream, &word, NULL, 0, 1));
    REFUSED(gpumem_copy(NULL, buffer, 0, buffer, 8, 1));
    REFUSED(gpumem_copy(rig.stream, NULL, 0, buffer, 0, 1));
    REFUSED(gpumem_copy(rig.stream, buffer, 0, NULL, 0, 1));
    REFUSED(gpumem_fill(NULL, buffer, 0, 0, 1));
    REFUSED(gpumem_fill(rig.stream, NULL, 0, 0, 1));

    REFUSED(gpumem_device_stats(NULL, GPUMEM_KIND_STORAGE, &(gpumem_stats){0}));
    REFUSED(gpumem_device_stats(rig.device, GPUMEM_KIND_STORAGE, NULL));
    REFUSED(gpumem_device_pool_info(NULL, GPUMEM_KIND_STORAGE, &(gpumem_pool_info){0}));
    REFUSED(gpumem_device_pool_info(rig.device, GPUMEM_KIND_STORAGE, NULL));
    REFUSED(gpumem_device_reset_peaks(NULL));
    REFUSED(gpumem_device_trim(NULL));
    REFUSED(gpumem_device_set_budget(NULL, GPUMEM_KIND_STORAGE, 0));
    REFUSED(gpumem_device_set_oom_callback(NULL, NULL, NULL));
    REFUSED(gpumem_device_visit(NULL, &(gpumem_visitor){0}));
    REFUSED(gpumem_device_visit(rig.device, NULL));
    REFUSED_INTO(text, gpumem_device_report(NULL, GPUMEM_REPORT_TEXT, &text));
    REFUSED(gpumem_device_report(rig.device, GPUMEM_REPORT_TEXT, NULL));

    gpumem_buffer_release(gpumem_buffer_retain(NULL));
    gpumem_stream_release(gpumem_stream_retain(NULL));
    gpumem_device_release(gpumem_device_retain(NULL));
    gpumem_runtime_release(gpumem_runtime_retain(NULL));
    CHECK(!gpumem_buffer_size(NULL) && !gpumem_buffer_address(NULL) &&
          !gpumem_buffer_alignment(NULL) && !gpumem_buffer_device(NULL) &&
          !gpumem_buffer_is_unique(NULL));
    CHECK(!gpumem_stream_device(NULL) && !gpumem_stream_native(NULL) &&
          !gpumem_stream_state(NULL) && !gpumem_device_state(NULL) &&
          !gpumem_device_extension(NULL, "x", 1) && !gpumem_device_extension(rig.device, NULL, 1));
    gpumem_buffer_release(buffer);
    rig_close(&rig);
}

PLAIN_TEST(argument, values_out_of_range_are_refused)
{
    static const gpumem_alloc_options wrong[] = {{.kind = (gpumem_kind)KIND_COUNT},
                                                 {.kind = (gpumem_kind)-1},
                                                 {.flags = 1U << 31},
                                                 {.alignment = 3},
                                                 {.alignment = 2 * GIB},
                                                 {.struct_size = 1},
                                                 {.struct_size = SIZE_MAX}};
    rig rig = rig_open("auto", "");
    gpumem_buffer *made = NULL;
    char *text = NULL;
    for (size_t i = 0; i < COUNT(wrong); i++)
        REFUSED_INTO(made, gpumem_alloc_with(rig.stream, 1, &wrong[i], &made));
    REFUSED(gpumem_device_stats(rig.device, (gpumem_kind)KIND_COUNT, &(gpumem_stats){0}));
    REFUSED(gpumem_device_pool_info(rig.device, (gpumem_kind)-1, &(gpumem_pool_info){0}));
    REFUSED(gpumem_device_set_budget(rig.device, (gpumem_kind)KIND_COUNT, 0));
    REFUSED_INTO(text, gpumem_device_report(rig.device, (gpumem_report_format)2, &text));
    EQUAL(storage(&rig).peak_reserved_bytes, 0);
    rig_close(&rig);
}

PLAIN_TEST(argument, structs_may_be_smaller_or_larger)
{
    rig rig = rig_open("auto", "");
    struct {
        gpumem_alloc_options known;
        uint64_t newer;
    } options = {{offsetof(gpumem_alloc_options, alignment), GPUMEM_KIND_PINNED, .alignment = 3},
                 0};
    gpumem_buffer *buffers[3];
    MUST(gpumem_alloc_with(rig.stream, 1, &options.known, &buffers[0]));
    CHECK(gpumem_buffer_kind(buffers[0]) == GPUMEM_KIND_PINNED);
    options.known = (gpumem_alloc_options){.struct_size = sizeof options};
    MUST(gpumem_alloc_with(rig.stream, 10, &options.known, &buffers[1]));
    options.newer = 1;
    FAILS(UNSUPPORTED, gpumem_alloc_with(rig.stream, 1, &options.known, &buffers[2]));
    MUST(gpumem_alloc_with(rig.stream, 20, NULL, &buffers[2]));

    struct {
        gpumem_stats known;
        uint64_t newer;
    } stats = {{.struct_size = offsetof(gpumem_stats, live_bytes), .live_bytes = 99}, 99};
    MUST(gpumem_device_stats(rig.device, GPUMEM_KIND_STORAGE, &stats.known));
    CHECK(stats.known.live_count == 2 && stats.known.live_bytes == 99 && stats.newer == 99);
    stats.known.struct_size = sizeof stats;
    MUST(gpumem_device_stats(rig.device, GPUMEM_KIND_STORAGE, &stats.known));
    CHECK(stats.known.live_bytes == 30 && !stats.newer && stats.known.struct_size == sizeof stats);

    gpumem_device_info info = {.struct_size = offsetof(gpumem_device_info, name), .name = "kept"};
    MUST(gpumem_device_get_info(rig.device, &info));
    CHECK(strcmp(info.backend, backend_name()) == 0 && strcmp(info.name, "kept") == 0);
    gpumem_pool_info pool = {.struct_size = offsetof(gpumem_pool_info, heap)};
    MUST(gpumem_device_pool_info(rig.device, GPUMEM_KIND_PINNED, &pool));
    CHECK(pool.kind == GPUMEM_KIND_PINNED && !pool.heap);
    release_all(buffers, COUNT(buffers));
    rig_close(&rig);
}
