/* Memory that is owned through a bare address, and memory that is somebody else's. */
#include "api/support.h"

HEAP_TEST(address, leak_find_and_adopt)
{
    gpumem_buffer *buffer = TAKE(rig->stream, 5000);
    gpumem_buffer *found = NULL;
    uint64_t start = gpumem_buffer_address(buffer);
    uint64_t address = 0;
    PAINT(rig->stream, buffer, 6);
    FAILS(NOT_FOUND, gpumem_buffer_find(rig->device, start, &found));
    FAILS(BAD_STATE, gpumem_buffer_leak(gpumem_buffer_retain(buffer), &address));
    gpumem_buffer_release(buffer);
    MUST(gpumem_buffer_leak(buffer, &address));
    EQUAL(address, start);
    MUST(gpumem_device_trim(rig->device));

    for (uint64_t offset = 0; offset < 5000; offset += 4999 / 7) {
        MUST(gpumem_buffer_find(rig->device, start + offset, &found));
        CHECK(gpumem_buffer_address(found) == start && gpumem_buffer_size(found) == 5000);
        gpumem_buffer_release(found);
    }
    FAILS(NOT_FOUND, gpumem_buffer_find(rig->device, start + 5000, &found));
    FAILS(NOT_FOUND, gpumem_buffer_find(rig->device, start - 1, &found));
    FAILS(NOT_FOUND, gpumem_buffer_adopt(rig->device, start + 1, 1, &buffer));
    FAILS(OUT_OF_BOUNDS, gpumem_buffer_adopt(rig->device, start, 5001, &buffer));
    MUST(gpumem_buffer_adopt(rig->device, start, 10, &buffer));
    FAILS(NOT_FOUND, gpumem_buffer_adopt(rig->device, start, 10, &found));
    EQUAL(gpumem_buffer_size(buffer), 10);
    MUST(gpumem_buffer_leak(buffer, &address));
    MUST(gpumem_buffer_adopt(rig->device, address, 5000, &buffer));
    HOLDS(rig->stream, buffer, 6);

    MUST(gpumem_buffer_slice(buffer, 1, 1, &found));
    gpumem_buffer_release(buffer);
    FAILS(INVALID_ARGUMENT, gpumem_buffer_leak(found, &address));
    gpumem_buffer_release(found);
}

HEAP_TEST(address, malloc_and_free)
{
    void *pointers[200];
    gpumem_stream *other = new_stream(rig);
    for (size_t i = 0; i < COUNT(pointers); i++)
        MUST(gpumem_malloc(other, 1 + i * 100, &pointers[i]));
    EQUAL(storage(rig).live_count, COUNT(pointers));
    FAILS(NOT_FOUND, gpumem_free(other, (char *)pointers[9] + 1));
    FAILS(NOT_FOUND, gpumem_free(other, pointers));
    MUST(gpumem_free(other, NULL));

    gpumem_buffer *found = NULL;
    MUST(gpumem_buffer_find(rig->device, (uintptr_t)pointers[10] + 1000, &found));
    PAINT(other, found, 8);
    for (size_t i = 0; i < COUNT(pointers) / 2; i++) {
        MUST(gpumem_free(other, pointers[i]));
        FAILS(NOT_FOUND, gpumem_free(other, pointers[i]));
    }
    HOLDS(other, found, 8);
    gpumem_stream_release(other);
    for (size_t i = COUNT(pointers) / 2; i < COUNT(pointers); i++) {
        MUST(gpumem_free(rig->stream, pointers[i]));
        FAILS(NOT_FOUND, gpumem_free(rig->stream, pointers[i]));
    }
    EQUAL(storage(rig).live_bytes, 1001);
    gpumem_buffer_release(found);
}

BORROWING_TEST(address, free_on_another_stream_counts_as_a_use)
{
    gpumem_stream *other = new_stream(rig);
    void *pointer = NULL;
    set_budget(rig, 4 * MIB);
    MUST(gpumem_malloc(rig->stream, 4 * MIB, &pointer));
    gate *gate = HOLD(other);
    MUST(gpumem_free(other, pointer));
    MUST(gpumem_malloc(rig->stream, 4 * MIB, &pointer));
    CHECK(is_held_back(rig->stream));
    LET_GO(gate);
    MUST(gpumem_free(rig->stream, pointer));
    gpumem_stream_release(other);
}

static void count_call(void *count)
{
    ++*(unsigned *)count;
}

HEAP_TEST(address, import_calls_back_once_after_all_its_work)
{
    gpumem_stream *other = new_stream(rig);
    uint64_t memory = native_memory_create(4 * KIB);
    unsigned calls = 0;
    gpumem_buffer *whole = NULL;
    gpumem_buffer *part = NULL;
    FAILS(INVALID_ARGUMENT, gpumem_buffer_import(other, 0, 0, 1, count_call, &calls, &part));
    FAILS(TOO_BIG, gpumem_buffer_import(other, memory, UINT64_MAX, 2, count_call, &calls, &part));
    MUST(gpumem_buffer_import(other, memory, 0, 4 * KIB, NULL, NULL, &whole));
    MUST(gpumem_buffer_import(rig->stream, memory, KIB, KIB, count_call, &calls, &part));
    uint64_t handle = 0;
    uint64_t offset = 0;
    MUST(gpumem_buffer_native(part, &handle, &offset));
    CHECK(handle == memory && offset == KIB);
    EQUAL(storage(rig).live_count + storage(rig).reserved_bytes, 0);
    FAILS(INVALID_ARGUMENT, gpumem_copy(other, whole, KIB + 1, part, 0, 2));

    PAINT(other, whole, 1);
    gate *gate = HOLD(other);
    PAINT(other, part, 2);
    gpumem_buffer_release(part);
    MUST(gpumem_stream_sync(rig->stream));
    EQUAL(calls, 0);
    LET_GO(gate);
    MUST(gpumem_stream_sync(other));
    EQUAL(calls, 1);
    HOLDS_AT(other, whole, 0, KIB, 1);
    HOLDS_AT(other, whole, KIB, KIB, 2);
    HOLDS_AT(other, whole, 2 * KIB, 2 * KIB, 1);

    MUST(gpumem_buffer_import(other, memory, 0, 0, count_call, &calls, &part));
    gpumem_buffer_release(part);
    gpumem_buffer_release(whole);
    MUST(gpumem_device_trim(rig->device));
    EQUAL(calls, 2);
    native_memory_destroy(memory);
    gpumem_stream_release(other);
}

static void release_and_sync(void *buffer)
{
    gpumem_stream *stream = new_stream(&(rig){.device = gpumem_buffer_device(buffer)});
    gpumem_buffer_release(buffer);
    gpumem_buffer_release(TAKE(stream, MIB));
    MUST(gpumem_stream_sync(stream));
    gpumem_stream_release(stream);
}

HEAP_TEST(address, import_callback_may_call_gpumem)
{
    gpumem_buffer *owner = TAKE_WITH(rig->stream, KIB, .flags = GPUMEM_ALLOC_DEDICATED);
    gpumem_buffer *alias = NULL;
    uint64_t handle = 0;
    uint64_t offset = 0;
    MUST(gpumem_buffer_native(owner, &handle, &offset));
    MUST(gpumem_buffer_import(rig->stream, handle, offset, KIB, release_and_sync, owner, &alias));
    PAINT(rig->stream, owner, 9);
    HOLDS(rig->stream, alias, 9);
    gpumem_buffer_release(alias);
    MUST(gpumem_stream_sync(rig->stream));
    EQUAL(storage(rig).live_count, 0);
}
