/* Staged reads, and the host's access to host-visible buffers. */
#include "api/bytes.h"

PLAIN_TEST(mapping, waits_for_its_own_transfers_and_not_for_later_work)
{
    rig rig = rig_open("auto", "");
    uint8_t *data = noise(4 * KIB, 1);
    gpumem_buffer *buffers[2] = {0};
    void *host = NULL;
    MUST(gpumem_upload(rig.stream, data, 4 * KIB, &buffers[0]));
    MUST(gpumem_read_staged(rig.stream, buffers[0], 0, 1, &buffers[1]));
    MUST(gpumem_stream_sync(rig.stream));
    release_all(&buffers[1], 1);

    gate *before = HOLD(rig.stream);
    MUST(gpumem_read_staged(rig.stream, buffers[0], 3, 1001, &buffers[1]));
    gate *after = HOLD(rig.stream);
    PAINT(rig.stream, buffers[0], 0x99);
    FAILS(TIMEOUT, gpumem_buffer_map(buffers[1], 0, &host));
    FAILS(TIMEOUT, gpumem_buffer_map(buffers[1], 1000000, &host));
    CHECK(!host);
    FAILS(BAD_STATE, gpumem_buffer_unmap(buffers[1]));
    LET_GO(before);
    SAME(MAP(buffers[1]), data + 3, 1001);
    LET_GO(after);
    CHECK(gpumem_buffer_kind(buffers[1]) == GPUMEM_KIND_STAGING);
    EQUAL(stats_of(&rig, GPUMEM_KIND_STAGING).live_bytes, 1001);
    release_all(buffers, 2);
    free(data);
    rig_close(&rig);
}

PLAIN_TEST(mapping, a_mapped_staging_buffer_is_in_no_transfer_until_its_last_unmap_or_release)
{
    static const char *const settings[] = {"", "[staging]\nheap = exclusive\n"};
    uint8_t *data = noise(KIB, 2);
    for (size_t i = 0; i < COUNT(settings); i++) {
        rig rig = rig_open("auto", settings[i]);
        gpumem_stream *stream = rig.stream;
        gpumem_buffer *source = NULL;
        gpumem_buffer *staged = NULL;
        gpumem_buffer *other = NULL;
        MUST(gpumem_upload(stream, data, KIB, &source));
        FAILS(INVALID_ARGUMENT, gpumem_buffer_map(source, 0, &(void *){NULL}));
        FAILS(INVALID_ARGUMENT, gpumem_buffer_unmap(source));
        MUST(gpumem_read_staged(stream, source, 0, KIB, &staged));
        gpumem_buffer *slice = SLICE(staged, 301, 7);
        uint8_t *host = MAP(staged);
        CHECK(MAP(staged) == host && MAP(slice) == host + 301);
        MUST(gpumem_buffer_unmap(staged));
        MUST(gpumem_buffer_unmap(staged));
        FAILS(BAD_STATE, gpumem_buffer_unmap(staged));
        FAILS(BAD_STATE, gpumem_fill(stream, staged, 0, 9, 1));
        FAILS(BAD_STATE, gpumem_write(stream, staged, 0, data, 1));
        FAILS(BAD_STATE, gpumem_read(stream, &(char){0}, staged, 0, 1));
        FAILS(BAD_STATE, gpumem_copy(stream, source, 0, staged, 0, 1));
        FAILS(BAD_STATE, gpumem_copy(stream, staged, 0, source, 0, 1));
        FAILS(BAD_STATE, gpumem_clone(stream, staged, &other));
        SAME(host + 301, data + 301, 7);
        host[303] = ++data[303];
        gpumem_buffer_release(slice);
        MATCHES(stream, staged, data);

        host = MAP(staged);
        MUST(gpumem_read_staged(stream, source, 1, KIB - 1, &other));
        CHECK(MAP(other) != host);
        MUST(gpumem_device_trim(rig.device));
        SAME(host, data, KIB);
        gpumem_buffer_release(other);
        gpumem_buffer_release(staged);
        MUST(gpumem_stream_sync(stream));
        uint64_t reserved = stats_of(&rig, GPUMEM_KIND_STAGING).reserved_bytes;
        for (uint8_t round = 0; round < 20; round++) {
            PAINT(stream, source, round);
            MUST(gpumem_read_staged(stream, source, 0, KIB, &staged));
            EQUAL(MAP(staged)[KIB - 1], round);
            gpumem_buffer_release(staged);
            MUST(gpumem_stream_sync(stream));
        }
        EQUAL(stats_of(&rig, GPUMEM_KIND_STAGING).reserved_bytes, reserved);
        gpumem_buffer_release(source);
        rig_close(&rig);
    }
    free(data);
}

PLAIN_TEST(mapping, a_slice_waits_for_its_neighbour_only_where_blocks_are_mapped_whole)
{
    rig rig = rig_open("auto", "");
    gpumem_buffer *source = TAKE(rig.stream, KIB);
    PAINT(rig.stream, source, 7);
    for (gpumem_kind kind = GPUMEM_KIND_STAGING; kind <= GPUMEM_KIND_PINNED; kind++) {
        gpumem_pool_info pool = {.struct_size = sizeof pool};
        MUST(gpumem_device_pool_info(rig.device, kind, &pool));
        gpumem_buffer *whole = TAKE_WITH(rig.stream, 2 * KIB, .kind = kind);
        gpumem_buffer *halves[] = {SLICE(whole, 0, KIB), SLICE(whole, KIB, KIB)};
        gpumem_stream *other = new_stream(&rig);
        MUST(gpumem_copy(rig.stream, halves[0], 0, source, 0, KIB));
        MUST(gpumem_stream_sync(rig.stream));
        gate *gate = HOLD(other);
        MUST(gpumem_copy(other, halves[1], 0, source, 0, KIB));
        FAILS(TIMEOUT, gpumem_buffer_map(whole, 0, &(void *){NULL}));
        FAILS(TIMEOUT, gpumem_buffer_map(halves[1], 0, &(void *){NULL}));
        if (kind == GPUMEM_KIND_STAGING && strcmp(pool.heap, "exclusive") == 0)
            FAILS(TIMEOUT, gpumem_buffer_map(halves[0], 0, &(void *){NULL}));
        else
            EQUAL(MAP(halves[0])[KIB - 1], 7);
        gpumem_stream_release(other);
        LET_GO(gate);
        EQUAL(MAP(halves[1])[0], 7);
        release_all(halves, 2);
        gpumem_buffer_release(whole);
    }
    gpumem_buffer_release(source);
    rig_close(&rig);
}

PLAIN_TEST(mapping, a_later_map_keeps_what_the_host_wrote)
{
    rig rig = rig_open("auto", "");
    for (gpumem_kind kind = GPUMEM_KIND_STAGING; kind <= GPUMEM_KIND_PINNED; kind++) {
        gpumem_buffer *whole = TAKE_WITH(rig.stream, 3, .kind = kind, .flags = GPUMEM_ALLOC_ZEROED);
        gpumem_buffer *apart = TAKE_WITH(rig.stream, 1, .kind = kind);
        gpumem_buffer *bytes[] = {SLICE(whole, 0, 1), SLICE(whole, 1, 1)};
        *MAP(apart) = 4;
        *MAP(bytes[0]) = 1;
        *MAP(bytes[1]) = 2;
        MAP(whole)[2] = 3;
        SAME(MAP(whole), "\1\2\3", 3);
        release_all(bytes, 2);
        MUST(gpumem_buffer_unmap(whole));
        MUST(gpumem_buffer_unmap(whole));
        MUST(gpumem_buffer_unmap(apart));
        MATCHES(rig.stream, whole, "\1\2\3");
        HOLDS(rig.stream, apart, 4);
        gpumem_buffer_release(whole);
        gpumem_buffer_release(apart);
    }
    rig_close(&rig);
}

PLAIN_TEST(mapping, a_uniform_or_pinned_pointer_lasts_through_transfers_and_unmaps)
{
    rig rig = rig_open("auto", "");
    gpumem_buffer *device = TAKE(rig.stream, KIB);
    for (gpumem_kind kind = GPUMEM_KIND_UNIFORM; kind <= GPUMEM_KIND_PINNED; kind++) {
        gpumem_buffer *buffer = TAKE_WITH(rig.stream, KIB, .kind = kind);
        uint8_t *host = MAP(buffer);
        for (uint8_t round = 1; round < 4; round++) {
            memset(host, round, KIB);
            MUST(gpumem_copy(rig.stream, device, 0, buffer, 0, KIB));
            HOLDS(rig.stream, device, round);
            PAINT(rig.stream, device, 9);
            MUST(gpumem_copy(rig.stream, buffer, 5, device, 0, 300));
            CHECK(MAP(buffer) == host);
            CHECK(host[4] == round && host[5] == 9 && host[304] == 9 && host[305] == round);
            MUST(gpumem_buffer_unmap(buffer));
            MUST(gpumem_buffer_unmap(buffer));
        }
        gpumem_buffer_release(buffer);
    }
    gpumem_buffer_release(device);
    rig_close(&rig);
}
