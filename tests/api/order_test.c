/* Stream order: no tenant of a range runs ahead of the one before it. */
#include "api/support.h"

/* Releases the whole budget on `stream`, with a write to it that is still held. */
static gate *leave_pending(const rig *rig, gpumem_stream *stream, uint64_t size)
{
    set_budget(rig, size);
    gpumem_buffer *buffer = TAKE(stream, size);
    PAINT(stream, buffer, 0);
    gate *gate = HOLD(stream);
    PAINT(stream, buffer, 0xAA);
    gpumem_buffer_release(buffer);
    return gate;
}

BORROWING_TEST(order, both_takers_of_a_pending_range_wait_for_it)
{
    gpumem_stream *takers[] = {new_stream(rig), new_stream(rig)};
    gpumem_buffer *parts[2] = {0};
    /* An exclusive block cannot be divided, so there it passes on whole. */
    bool whole = is_heap(rig, "exclusive");
    gate *gate = leave_pending(rig, rig->stream, 8 * MIB);
    for (size_t i = 0; i < 2; i++) {
        if (whole)
            release_all(parts, 1);
        parts[i] = TAKE(takers[i], whole ? 8 * MIB : 4 * MIB);
        PAINT(takers[i], parts[i], (uint8_t)i);
        CHECK(is_held_back(takers[i]));
    }
    LET_GO(gate);
    MUST(gpumem_stream_sync(rig->stream));
    for (size_t i = 0; i < 2; i++) {
        HOLDS(takers[i], parts[i], (uint8_t)i);
        gpumem_stream_release(takers[i]);
    }
    release_all(parts, 2);
}

static gpumem_stream *wrap_or_create(const rig *rig, void *native)
{
    gpumem_stream *stream = NULL;
    MUST(native ? gpumem_stream_wrap(rig->device, native, &stream)
                : gpumem_stream_create(rig->device, &stream));
    return stream;
}

BORROWING_TEST(order, a_repeated_native_handle_is_another_stream)
{
    void *native = native_stream_create();
    gpumem_stream *stream = wrap_or_create(rig, native);
    void *first_handle = gpumem_stream_native(stream);
    gate *gate = leave_pending(rig, stream, 4 * MIB);
    int tries = 0;
    do {
        gpumem_stream_release(stream);
        native_stream_destroy(native);
        native = native_stream_create();
        stream = wrap_or_create(rig, native);
    } while (gpumem_stream_native(stream) != first_handle && ++tries < 16);
    /* Real drivers need not give a busy stream's handle out again. */
    CHECK(!fake || gpumem_stream_native(stream) == first_handle);

    gpumem_buffer *buffer = TAKE(stream, 4 * MIB);
    PAINT(stream, buffer, 1);
    CHECK(is_held_back(stream));
    LET_GO(gate);
    MUST(gpumem_device_trim(rig->device));
    HOLDS(stream, buffer, 1);
    gpumem_buffer_release(buffer);
    gpumem_stream_release(stream);
    native_stream_destroy(native);
}

BORROWING_TEST(order, readers_on_other_streams_see_the_old_bytes)
{
    need_queues(3);
    for (int tight = 0; tight < 2; tight++) {
        gpumem_stream *readers[] = {new_stream(rig), new_stream(rig)};
        gpumem_buffer *copies[] = {TAKE(readers[0], 4 * MIB), TAKE(readers[1], 4 * MIB)};
        gpumem_buffer *buffer = TAKE(rig->stream, 4 * MIB);
        if (tight)
            set_budget(rig, 12 * MIB);
        else
            warm_up(rig->stream, 4 * MIB);
        PAINT(rig->stream, buffer, 1);
        MUST(gpumem_stream_sync(rig->stream));
        gate *gates[2];
        for (size_t i = 0; i < 2; i++) {
            gates[i] = HOLD(readers[i]);
            MUST(gpumem_copy(readers[i], copies[i], 0, buffer, 0, 4 * MIB));
        }
        gpumem_buffer_release(buffer);
        buffer = TAKE(rig->stream, 4 * MIB);
        PAINT(rig->stream, buffer, 2);
        for (size_t i = 0; i < 2; i++) {
            if (tight)
                CHECK(is_held_back(rig->stream));
            else
                MUST(gpumem_stream_sync(rig->stream));
            LET_GO(gates[i]);
        }
        for (size_t i = 0; i < 2; i++) {
            HOLDS(readers[i], copies[i], 1);
            gpumem_stream_release(readers[i]);
        }
        release_all(copies, 2);
        gpumem_buffer_release(buffer);
        MUST(gpumem_device_trim(rig->device));
    }
}

BORROWING_TEST(order, use_waits_for_the_previous_tenant_and_record_use_does_not)
{
    gpumem_stream *user = new_stream(rig);
    gate *gate = leave_pending(rig, rig->stream, 4 * MIB);
    gpumem_buffer *buffer = TAKE(rig->stream, 4 * MIB);
    gpumem_buffer *slice = NULL;
    MUST(gpumem_buffer_slice(buffer, 1, 1, &slice));
    MUST(gpumem_buffer_record_use(slice, user));
    MUST(gpumem_stream_sync(user));
    MUST(gpumem_buffer_use(slice, user));
    CHECK(is_held_back(user));
    LET_GO(gate);
    gpumem_buffer_release(slice);
    gpumem_buffer_release(buffer);
    MUST(gpumem_device_trim(rig->device));

    buffer = TAKE(rig->stream, 4 * MIB);
    gate = HOLD(user);
    MUST(gpumem_buffer_record_use(buffer, user));
    gpumem_stream_release(user);
    gpumem_buffer_release(buffer);
    buffer = TAKE(rig->stream, 4 * MIB);
    CHECK(is_held_back(rig->stream));
    LET_GO(gate);
    gpumem_buffer_release(buffer);
}

HEAP_TEST(order, pending_memory_is_borrowed_only_where_that_is_allowed)
{
    for (int borrow = 0; borrow < 2; borrow++) {
        struct rig own = rig_open(rig->heap, borrow ? "borrow = on\n" : "borrow = off\n");
        gpumem_stream *taker = new_stream(&own);
        gpumem_buffer *buffer = NULL;
        gate *gate = leave_pending(&own, own.stream, 32 * MIB);
        if (borrow)
            buffer = TAKE(taker, 32 * MIB);
        else
            FAILS(OVER_BUDGET, gpumem_alloc(taker, 32 * MIB, &buffer));
        LET_GO(gate);
        if (!borrow) {
            MUST(gpumem_stream_sync(own.stream));
            buffer = TAKE(taker, 32 * MIB);
        }
        PAINT(taker, buffer, 3);
        HOLDS(taker, buffer, 3);
        EQUAL(storage(&own).peak_reserved_bytes, 32 * MIB);
        gpumem_buffer_release(buffer);
        gpumem_stream_release(taker);
        rig_close(&own);
    }
}

PLAIN_TEST(order, host_visible_memory_is_reused_only_after_its_work)
{
    rig rig = rig_open("auto", "");
    gpumem_buffer *source = TAKE_WITH(rig.stream, KIB, .flags = GPUMEM_ALLOC_ZEROED);
    for (gpumem_kind kind = GPUMEM_KIND_STAGING; kind <= GPUMEM_KIND_PINNED; kind++) {
        gpumem_buffer *first = TAKE_WITH(rig.stream, KIB, .kind = kind);
        uint64_t address = gpumem_buffer_address(first);
        gate *gate = HOLD(rig.stream);
        MUST(gpumem_copy(rig.stream, first, 0, source, 0, KIB));
        gpumem_buffer_release(first);
        gpumem_buffer *second = TAKE_WITH(rig.stream, KIB, .kind = kind);
        CHECK(gpumem_buffer_address(second) != address);
        LET_GO(gate);
        MUST(gpumem_stream_sync(rig.stream));
        first = TAKE_WITH(rig.stream, KIB, .kind = kind);
        EQUAL(gpumem_buffer_address(first), address);
        gpumem_buffer_release(first);
        gpumem_buffer_release(second);
    }
    gpumem_buffer_release(source);
    rig_close(&rig);
}

PLAIN_TEST(order, pages_are_stitched_while_their_work_is_held)
{
    rig rig = rig_open("paged", "");
    gpumem_buffer *buffers[6];
    set_budget(&rig, COUNT(buffers) * 8 * MIB);
    for (size_t i = 0; i < COUNT(buffers); i++) {
        buffers[i] = TAKE(rig.stream, 8 * MIB);
        PAINT(rig.stream, buffers[i], 0);
    }
    gate *gate = HOLD(rig.stream);
    for (size_t i = 0; i < COUNT(buffers); i++)
        PAINT(rig.stream, buffers[i], (uint8_t)(i + 1));
    for (size_t i = 0; i < COUNT(buffers); i += 2)
        release_all(&buffers[i], 1);
    gpumem_buffer *stitched = TAKE(rig.stream, 24 * MIB);
    PAINT(rig.stream, stitched, 0x55);
    MUST(gpumem_copy(rig.stream, buffers[1], 0, stitched, 12 * MIB, 8 * MIB));
    gpumem_buffer_release(stitched);

    /* This gives back all that is idle, which neither mapping is. */
    set_budget(&rig, 0);
    EQUAL(storage(&rig).reserved_bytes, COUNT(buffers) * 8 * MIB);
    LET_GO(gate);
    HOLDS(rig.stream, buffers[1], 0x55);
    HOLDS(rig.stream, buffers[3], 4);
    HOLDS(rig.stream, buffers[5], 6);
    release_all(buffers, COUNT(buffers));
    rig_close(&rig);
}

/* The held stream stands for a collective, which ends only after later work on the other stream. */
PLAIN_TEST(order, by_default_no_stream_comes_to_wait_for_another)
{
    need_queues(2);
    rig rig = rig_open("auto", "budget = 64 MiB\n");
    gpumem_stream *other = new_stream(&rig);
    gpumem_buffer *buffer = TAKE(rig.stream, 48 * MIB);
    gate *gate = HOLD(rig.stream);
    gpumem_buffer_release(buffer);
    FAILS(OVER_BUDGET, gpumem_alloc(other, 48 * MIB, &buffer));
    CONTAINS(gpumem_last_error(), "the work on stream 1 ");
    MUST(gpumem_stream_sync(other));
    LET_GO(gate);

    buffer = TAKE(rig.stream, 48 * MIB);
    gate = gate_close(rig.stream, 100);
    gpumem_buffer_release(buffer);
    gpumem_buffer_release(TAKE(other, 48 * MIB));
    CHECK(!gate_open(gate));
    gpumem_stream_release(other);
    rig_close(&rig);
}
