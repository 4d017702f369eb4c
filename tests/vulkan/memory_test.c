/* Vulkan's memory types and limits. */
#include "api/bytes.h"
#include "vulkan/application.h"

#include <stdio.h>

static bool is_disguised_as(const char *shape)
{
    const char *worn = getenv("GPUMEM_TEST_DISGUISE");
    return worn && strncmp(worn, shape, strlen(shape)) == 0;
}

/* The pool must be empty, so that the buffer is in the latest allocation. */
static VkMemoryPropertyFlags properties_of_new(const rig *rig, gpumem_kind kind)
{
    int before = watch.allocations;
    gpumem_buffer_release(TAKE_WITH(rig->stream, KIB, .kind = kind));
    CHECK(watch.allocations > before);
    return application_shared()->memory.memoryTypes[watch.last_memory_type].propertyFlags;
}

HEAP_TEST(memory, storage_is_local_and_what_the_host_reads_is_cached)
{
    CHECK(properties_of_new(rig, GPUMEM_KIND_STORAGE) & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    CHECK(properties_of_new(rig, GPUMEM_KIND_STAGING) & VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    CHECK(properties_of_new(rig, GPUMEM_KIND_PINNED) & VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    CHECK(properties_of_new(rig, GPUMEM_KIND_UNIFORM) & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT);
}

PLAIN_TEST(memory, invalidating_one_byte_keeps_its_neighbours_unflushed_writes)
{
    rig rig = rig_open("auto", "");
    for (gpumem_kind kind = GPUMEM_KIND_STAGING; kind <= GPUMEM_KIND_PINNED; kind++) {
        bool coherent = properties_of_new(&rig, kind) & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
        CHECK(!coherent || !is_disguised_as("noncoherent"));
        gpumem_buffer *bytes[9];
        for (size_t i = 0; i < COUNT(bytes); i++)
            bytes[i] = TAKE_WITH(rig.stream, 1, .kind = kind);
        for (size_t i = 0; i < COUNT(bytes); i += 2)
            *MAP(bytes[i]) = (uint8_t)(i + 1);
        for (size_t i = 1; i < COUNT(bytes); i += 2) {
            PAINT(rig.stream, bytes[i], (uint8_t)(i + 1));
            EQUAL(*MAP(bytes[i]), i + 1);
        }
        for (size_t i = 0; i < COUNT(bytes); i++)
            MUST(gpumem_buffer_unmap(bytes[i]));
        gpumem_buffer *seen = TAKE(rig.stream, COUNT(bytes));
        for (size_t i = 0; i < COUNT(bytes); i++)
            MUST(gpumem_copy(rig.stream, seen, i, bytes[i], 0, 1));
        MATCHES(rig.stream, seen, "\1\2\3\4\5\6\7\10\11");
        gpumem_buffer_release(seen);
        release_all(bytes, COUNT(bytes));
    }
    rig_close(&rig);
}

/* Leaves from 8 to 16 MiB. Only the tight disguise's heap is cheap to fill. */
static size_t fill_heap(const rig *rig, gpumem_buffer **ballast, size_t most)
{
    size_t count = 0;
    if (!is_disguised_as("tight"))
        return 0;
    gpumem_alloc_options apart = {.struct_size = sizeof apart, .flags = GPUMEM_ALLOC_DEDICATED};
    gpumem_status status = GPUMEM_OK;
    while (!(status = gpumem_alloc_with(rig->stream, 8 * MIB, &apart, &ballast[count])))
        CHECK(++count < most);
    FAILS(OUT_OF_MEMORY, status);
    CHECK(count);
    release_all(&ballast[--count], 1);
    MUST(gpumem_device_trim(rig->device));
    BETWEEN(info_of(rig).free_bytes, 8 * MIB, 16 * MIB);
    return count;
}

PLAIN_TEST(memory, twenty_thousand_small_buffers_fit_a_nearly_full_heap)
{
    static gpumem_buffer *buffers[20000];
    gpumem_buffer *ballast[256];
    rig rig = rig_open("auto", "");
    size_t count = fill_heap(&rig, ballast, COUNT(ballast));
    int before = watch.allocations;
    for (size_t i = 0; i < COUNT(buffers); i++)
        buffers[i] = TAKE(rig.stream, 256);
    BETWEEN(watch.allocations - before, 1, 16);
    for (size_t i = 0; i < COUNT(buffers); i += 99)
        PAINT(rig.stream, buffers[i], (uint8_t)i);
    for (size_t i = 0; i < COUNT(buffers); i += 99)
        HOLDS(rig.stream, buffers[i], (uint8_t)i);
    release_all(buffers, COUNT(buffers));
    release_all(ballast, count);
    rig_close(&rig);
}

PLAIN_TEST(memory, all_kinds_together_keep_to_the_allocation_count)
{
    static gpumem_buffer *buffers[4097];
    uint32_t limit = application_shared()->properties.limits.maxMemoryAllocationCount;
    if (limit >= COUNT(buffers))
        cr_skip_test("needs a small maxMemoryAllocationCount, and this device's is %u", limit);
    rig rig = rig_open("exclusive", "[staging]\nheap = exclusive\n[uniform]\nheap = exclusive\n"
                                    "[pinned]\nheap = exclusive\n");
    size_t count = 0;
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        gpumem_alloc_options options = {.struct_size = sizeof options, .kind = (gpumem_kind)kind};
        gpumem_status status = GPUMEM_OK;
        while (!(status = gpumem_alloc_with(rig.stream, 256, &options, &buffers[count])))
            AT_MOST(++count, limit);
        FAILS(OUT_OF_MEMORY, status);
    }
    BETWEEN(count, limit / 2, limit);
    release_all(buffers, count);
    MUST(gpumem_device_trim(rig.device));
    buffers[0] = TAKE_WITH(rig.stream, MIB, .flags = GPUMEM_ALLOC_ZEROED);
    HOLDS(rig.stream, buffers[0], 0);
    release_all(buffers, 1);
    rig_close(&rig);
}

/* Where 31 or 32 bits would wrap, and at both ends. */
static void check_edges(const rig *rig, gpumem_buffer *buffer)
{
    enum {
        SPAN = 128 * 1024 + 3
    };
    uint64_t last = gpumem_buffer_size(buffer) - SPAN;
    const uint64_t starts[] = {0, 2 * GIB - SPAN / 2, 4 * GIB - SPAN / 2, last};
    uint8_t *data = noise(SPAN + COUNT(starts), 1);
    for (int reading = 0; reading < 2; reading++) {
        for (size_t i = 0; i < COUNT(starts); i++) {
            if (starts[i] != last && starts[i] + SPAN > last)
                continue;
            if (reading)
                MATCHES_AT(rig->stream, buffer, starts[i], data + i, SPAN);
            else
                MUST(gpumem_write(rig->stream, buffer, starts[i], data + i, SPAN));
        }
    }
    MUST(gpumem_fill(rig->stream, buffer, last, 0x5A, SPAN));
    HOLDS_AT(rig->stream, buffer, last, SPAN, 0x5A);
    MATCHES_AT(rig->stream, buffer, 0, data, SPAN);
    free(data);
}

/* NULL if the refusal was the right one. */
static gpumem_buffer *take_or_be_told_the_limit(const rig *rig, uint64_t size)
{
    gpumem_device_info info = info_of(rig);
    gpumem_buffer *buffer = NULL;
    if (size > info.max_allocation) {
        FAILS(TOO_BIG, gpumem_alloc(rig->stream, size, &buffer));
        CONTAINS(gpumem_last_error(), "largest allocation");
    } else if (is_disguised_as("tight") && size > info.free_bytes) {
        FAILS(OUT_OF_MEMORY, gpumem_alloc(rig->stream, size, &buffer));
    } else {
        buffer = TAKE(rig->stream, size);
    }
    return buffer;
}

HEAP_TEST(memory, sizes_around_each_limit_work_to_the_last_byte_or_name_it)
{
    /* Transfers need staging memory, which may come from the same heap. */
    gpumem_device_info info = info_of(rig);
    uint64_t limit = LEAST(LEAST(info.max_allocation, 5 * GIB), info.total_bytes - 64 * MIB);
    const uint64_t sizes[] = {GIB + 1,     2 * GIB - 1, 2 * GIB + 1, 4 * GIB - 1,
                              4 * GIB + 1, limit,       limit + 1,   UINT64_MAX};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        gpumem_buffer *buffer = take_or_be_told_the_limit(rig, sizes[i]);
        if (buffer)
            check_edges(rig, buffer);
        gpumem_buffer_release(buffer);
        MUST(gpumem_device_trim(rig->device));
    }
}

/* Each piece differs from all others, so that a page that appears twice shows. */
static void check_every_byte(const rig *rig, gpumem_buffer *buffer)
{
    const uint64_t piece = 64 * MIB;
    uint64_t count = gpumem_buffer_size(buffer) / piece;
    uint8_t *data = noise(piece + count, 2);
    for (uint64_t i = 0; i < count; i++)
        MUST(gpumem_write(rig->stream, buffer, i * piece, data + i, piece));
    for (uint64_t i = 0; i < count; i++)
        MATCHES_AT(rig->stream, buffer, i * piece, data + i, piece);
    free(data);
}

PLAIN_TEST(memory, six_gibibytes_are_one_buffer_where_there_is_paging)
{
    rig rig = rig_open_by_name("auto", "");
    gpumem_device_info info = info_of(&rig);
    EQUAL((info.capabilities & GPUMEM_DEVICE_PAGING) != 0, backend_has_paging());
    CHECK(!backend_has_paging() || info.total_bytes < 6 * GIB || info.max_allocation >= 6 * GIB);
    gpumem_buffer *buffer = take_or_be_told_the_limit(&rig, 6 * GIB);
    /* In a disguise every byte that is touched costs one of the host's. */
    if (buffer && !is_disguised_as(""))
        check_every_byte(&rig, buffer);
    if (buffer)
        check_edges(&rig, buffer);
    printf("6 GiB on %s: %s\n", info.name, buffer ? "its last byte was read" : gpumem_last_error());
    fflush(stdout);
    gpumem_buffer_release(buffer);
    rig_close(&rig);
}

/* RADV states this much, whatever the card. */
#define SHORT_ADDRESS_SPACE UINT64_C(0xFFFFFFFC)

PLAIN_TEST(memory, auto_means_chunks_where_sparse_addresses_cannot_hold_the_heap)
{
    if (!backend_has_paging())
        cr_skip_test("needs paging, and this device has none");
    const uint64_t spaces[] = {0, SHORT_ADDRESS_SPACE};
    for (size_t i = 0; i < COUNT(spaces); i++) {
        watch.sparse_address_space = spaces[i];
        rig rig = rig_open("auto", "");
        gpumem_pool_info pool = {.struct_size = sizeof pool};
        MUST(gpumem_device_pool_info(rig.device, GPUMEM_KIND_STORAGE, &pool));
        uint64_t space =
            spaces[i] ? spaces[i] : application_shared()->properties.limits.sparseAddressSpaceSize;
        if (space <= SHORT_ADDRESS_SPACE && pool.capacity_bytes > GIB)
            CONTAINS(pool.heap, "chunked");
        else if (space / 4 >= pool.capacity_bytes)
            CONTAINS(pool.heap, "paged");
        rig_close(&rig);
    }
}

PLAIN_TEST(memory, short_sparse_addresses_leave_room_for_views)
{
    watch.sparse_address_space = SHORT_ADDRESS_SPACE;
    rig rig = rig_open("paged", "");
    /* Persistent buffers have an address range of their own, so this makes two. */
    gpumem_buffer *kept = TAKE_WITH(rig.stream, MIB, .flags = GPUMEM_ALLOC_PERSISTENT);
    gpumem_buffer *buffers[4];
    for (size_t i = 0; i < COUNT(buffers); i++)
        buffers[i] = TAKE(rig.stream, 16 * MIB);
    release_all(&buffers[0], 1);
    release_all(&buffers[2], 1);
    uint64_t reserved = storage(&rig).reserved_bytes;
    buffers[0] = TAKE(rig.stream, 32 * MIB);
    EQUAL(storage(&rig).reserved_bytes, reserved);
    PAINT(rig.stream, buffers[0], 7);
    HOLDS(rig.stream, buffers[0], 7);
    release_all(buffers, COUNT(buffers));
    gpumem_buffer_release(kept);
    rig_close(&rig);
}

PLAIN_TEST(memory, a_buffer_of_each_kind_has_a_descriptor_and_an_address_of_the_devices)
{
    const VkPhysicalDeviceLimits *limits = &application_shared()->properties.limits;
    rig rig = rig_open_by_name("auto", "");
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        gpumem_buffer *buffers[] = {TAKE_WITH(rig.stream, 1, .kind = (gpumem_kind)kind),
                                    TAKE_WITH(rig.stream, 3, .kind = (gpumem_kind)kind)};
        VkDescriptorBufferInfo descriptor = {0};
        MUST(gpumem_vulkan_descriptor(buffers[1], &descriptor));
        CHECK(descriptor.buffer && descriptor.range == 3 && gpumem_buffer_address(buffers[1]));
        if (kind == GPUMEM_KIND_STORAGE)
            EQUAL(descriptor.offset % limits->minStorageBufferOffsetAlignment, 0);
        if (kind == GPUMEM_KIND_STORAGE || kind == GPUMEM_KIND_UNIFORM)
            EQUAL(descriptor.offset % limits->minUniformBufferOffsetAlignment, 0);
        if (kind != GPUMEM_KIND_STORAGE && is_disguised_as(""))
            CHECK((uintptr_t)MAP(buffers[1]) != gpumem_buffer_address(buffers[1]));
        release_all(buffers, COUNT(buffers));
    }
    rig_close(&rig);
}
