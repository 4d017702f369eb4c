/* At the limit: budgets, a full device, the out-of-memory callback and trimming. */
#include "api/support.h"

HEAP_TEST(limit, a_budget_caps_the_pool_and_the_error_explains_it)
{
    gpumem_buffer *buffer = NULL;
    set_budget(rig, 16 * MIB);
    gpumem_buffer *held[] = {TAKE_WITH(rig->stream, 12 * MIB, .tag = "weights"),
                             TAKE(rig->stream, 4 * MIB)};
    PAINT(rig->stream, held[1], 1);
    FAILS(OVER_BUDGET, gpumem_alloc(rig->stream, 1, &buffer));
    FAILS(OVER_BUDGET, gpumem_alloc(rig->stream, 3 * MIB, &buffer));
    static const char *const parts[] = {"3.00 MiB of storage", "budget of 16.00 MiB",
                                        "16.00 MiB live in 2", "12.00 MiB \"weights\""};
    for (size_t i = 0; i < COUNT(parts); i++)
        CONTAINS(gpumem_last_error(), parts[i]);
    EQUAL(storage(rig).peak_reserved_bytes, 16 * MIB);
    gpumem_buffer_release(TAKE_WITH(rig->stream, MIB, .kind = GPUMEM_KIND_PINNED));

    release_all(held, 1);
    MUST(gpumem_stream_sync(rig->stream));
    set_budget(rig, MIB);
    EQUAL(storage(rig).reserved_bytes, 4 * MIB);
    HOLDS(rig->stream, held[1], 1);
    FAILS(OVER_BUDGET, gpumem_alloc(rig->stream, 1, &buffer));
    set_budget(rig, UINT64_MAX);
    held[0] = TAKE(rig->stream, 64 * MIB);
    release_all(held, 2);
}

HEAP_TEST(limit, a_configured_budget_is_usable_to_the_last_byte)
{
    struct rig own = rig_open(rig->heap, "budget = 5 MiB\n");
    gpumem_pool_info info = {.struct_size = sizeof info};
    MUST(gpumem_device_pool_info(own.device, GPUMEM_KIND_STORAGE, &info));
    EQUAL(info.budget_bytes, 5 * MIB);
    static const uint32_t flags[] = {0, GPUMEM_ALLOC_PERSISTENT, GPUMEM_ALLOC_DEDICATED, 0};
    for (size_t i = 0; i < COUNT(flags); i++) {
        gpumem_buffer_release(TAKE(own.stream, KIB));
        gpumem_buffer_release(TAKE_WITH(own.stream, 5 * MIB, .flags = flags[i]));
    }
    gpumem_buffer *buffer = NULL;
    FAILS(OVER_BUDGET, gpumem_alloc(own.stream, 5 * MIB + 1, &buffer));
    EQUAL(storage(&own).peak_reserved_bytes, 5 * MIB);
    rig_close(&own);
}

HEAP_TEST(limit, a_full_device_is_out_of_memory_and_recovers)
{
    gpumem_device_info info = {.struct_size = sizeof info};
    MUST(gpumem_device_get_info(rig->device, &info));
    /* Another program's memory makes the driver refuse before the pool's own count does. */
    uint64_t theirs = fake ? native_memory_create(info.total_bytes / 2) : 0;
    gpumem_buffer *buffers[128] = {0};
    uint64_t piece = LEAST(info.total_bytes / 8, info.max_allocation / 2);
    size_t count = 0;
    gpumem_status status = GPUMEM_OK;
    while (count < COUNT(buffers) && !status)
        status = gpumem_alloc(rig->stream, piece, &buffers[count++]);
    FAILS(OUT_OF_MEMORY, status);
    CHECK(count > 1 && !buffers[count - 1]);
    FAILS(OUT_OF_MEMORY, gpumem_alloc(rig->stream, info.max_allocation, &buffers[count - 1]));
    release_all(buffers, count);

    buffers[0] = TAKE(rig->stream, 2 * piece);
    MUST(gpumem_fill(rig->stream, buffers[0], 0, 1, MIB));
    HOLDS_AT(rig->stream, buffers[0], 0, MIB, 1);
    gpumem_buffer_release(buffers[0]);
    if (theirs)
        native_memory_destroy(theirs);
}

typedef struct rescue {
    rig *rig;
    gpumem_buffer *victims[2];
    uint32_t calls;
    int answer;
} rescue;

static int on_out_of_memory(void *context, gpumem_kind kind, uint64_t size, uint32_t attempt)
{
    rescue *rescue = context;
    CHECK(kind == GPUMEM_KIND_STORAGE && size == 8 * MIB - 1 && attempt == ++rescue->calls);
    gpumem_buffer *nested = NULL;
    FAILS(OVER_BUDGET, gpumem_alloc(rescue->rig->stream, GIB, &nested));
    if (attempt <= COUNT(rescue->victims))
        release_all(&rescue->victims[attempt - 1], 1);
    return rescue->answer;
}

HEAP_TEST(limit, the_callback_can_make_room_or_give_up)
{
    set_budget(rig, 8 * MIB);
    rescue rescue = {rig, {TAKE(rig->stream, 4 * MIB), TAKE(rig->stream, 4 * MIB)}, 0, 1};
    MUST(gpumem_device_set_oom_callback(rig->device, on_out_of_memory, &rescue));
    gpumem_buffer *buffer = TAKE(rig->stream, 8 * MIB - 1);
    EQUAL(rescue.calls, 2);

    gpumem_buffer *refused = NULL;
    for (int answer = 0; answer < 2; answer++) {
        rescue = (struct rescue){.rig = rig, .answer = answer};
        FAILS(OVER_BUDGET, gpumem_alloc(rig->stream, 8 * MIB - 1, &refused));
        CHECK(!strstr(gpumem_last_error(), "allocate 1.00 GiB"));
        EQUAL(rescue.calls, answer ? 1024 : 1);
    }
    rescue.calls = 0;
    FAILS(TOO_BIG, gpumem_alloc(rig->stream, UINT64_MAX, &refused));
    MUST(gpumem_device_set_oom_callback(rig->device, NULL, NULL));
    FAILS(OVER_BUDGET, gpumem_alloc(rig->stream, 8 * MIB - 1, &refused));
    EQUAL(rescue.calls, 0);
    gpumem_buffer_release(buffer);
}

HEAP_TEST(limit, trim_waits_for_released_memory_and_keeps_live_memory)
{
    gpumem_buffer *kept = TAKE(rig->stream, 4 * MIB);
    gpumem_buffer *others[KIND_COUNT];
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        others[kind] = TAKE_WITH(rig->stream, 8 * MIB, .kind = (gpumem_kind)kind);
        PAINT(rig->stream, others[kind], (uint8_t)(kind + 1));
    }
    gate *gate = gate_close(rig->stream, 50);
    for (int kind = 0; kind < KIND_COUNT; kind++)
        MUST(gpumem_copy(rig->stream, kept, kind * MIB, others[kind], 0, MIB));
    release_all(others, KIND_COUNT);
    MUST(gpumem_device_trim(rig->device));
    CHECK(!gate_open(gate));
    for (int kind = 0; kind < KIND_COUNT; kind++)
        EQUAL(stats_of(rig, (gpumem_kind)kind).reserved_bytes, kind ? 0 : 4 * MIB);
    /* Reading can take staging memory, so it comes last. */
    for (int kind = 0; kind < KIND_COUNT; kind++)
        HOLDS_AT(rig->stream, kept, kind * MIB, MIB, (uint8_t)(kind + 1));
    gpumem_buffer_release(kept);
}
