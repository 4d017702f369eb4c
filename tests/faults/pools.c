/* The chapters on allocating, sharing and accounting. */
#include "faults/chapters.h"
#include "faults/steps.h"

#include <stdlib.h>
#include <string.h>

#define SMALL (now.large / 4)

void chapter_kinds(void)
{
    static const uint8_t zeros[KIB];
    char long_tag[200] = {0};
    memset(long_tag, 't', sizeof long_tag - 1);
    for (gpumem_kind kind = GPUMEM_KIND_STORAGE; kind <= GPUMEM_KIND_PINNED; kind++) {
        item spent = TAKE(FIRST, KIB, .kind = kind, .tag = long_tag);
        item_drop(&spent);
        gpumem_buffer *zeroed = NULL;
        gpumem_alloc_options options = {.kind = kind, .flags = GPUMEM_ALLOC_ZEROED};
        if (TRY(gpumem_alloc_with(FIRST, KIB, &options, &zeroed)))
            check_bytes(FIRST, zeroed, zeros, KIB);
        gpumem_buffer_release(zeroed);
    }
    item_keep(TAKE(FIRST, 3 * now.large, .flags = GPUMEM_ALLOC_PERSISTENT, .tag = "weights"));
    item aligned = TAKE(FIRST, KIB, .alignment = 4 * MIB);
    CHECK(!aligned.buffer || gpumem_buffer_alignment(aligned.buffer) >= 4 * MIB);
    item_keep(aligned);
    gpumem_buffer *empty = NULL;
    (void)TRY(gpumem_alloc(FIRST, 0, &empty));
    gpumem_buffer_release(empty);
}

/* Holes that are each too small, so that a paged heap stitches them. */
void chapter_views(void)
{
    item items[4];
    for (size_t i = 0; i < COUNT(items); i++)
        items[i] = TAKE(FIRST, 8 * MIB);
    item_drop(&items[0]);
    item_drop(&items[2]);
    item stitched = TAKE(FIRST, 16 * MIB, .tag = "stitched");
    item_drop(&stitched);
    (void)TRY(gpumem_stream_sync(FIRST));
    item_keep(TAKE(SECOND, 16 * MIB));
    item_drop(&items[1]);
    (void)TRY(gpumem_device_trim(now.device));
    item_keep(items[3]);
}

/* Has `stream` take over from the one that painted the item. */
static bool hand_to(item *item, gpumem_stream *stream)
{
    gpumem_fence fence;
    if (!item->buffer || !TRY(gpumem_buffer_use(item->buffer, stream)) ||
        !TRY(gpumem_stream_mark(item->stream, &fence)) || !TRY(gpumem_stream_wait(stream, fence)))
        return false;
    item->stream = stream;
    return true;
}

void chapter_sharing(void)
{
    item whole = TAKE(FIRST, now.large);
    gpumem_buffer *slice = NULL;
    if (hand_to(&whole, SECOND) && TRY(gpumem_buffer_record_use(whole.buffer, SECOND)))
        (void)TRY(gpumem_buffer_slice(whole.buffer, KIB, KIB, &slice));
    item part = item_of(SECOND, slice);
    item_drop(&whole);
    item_drop(&part);
    item next = TAKE(FIRST, now.large);
    gpumem_fence fence;
    if (TRY(gpumem_stream_mark(SECOND, &fence)))
        (void)TRY(gpumem_fence_wait(fence, 60 * UINT64_C(1000000000)));
    item_drop(&next);
    (void)TRY(gpumem_stream_sync(FIRST));
    item_keep(TAKE(SECOND, now.large));
}

/* Adopting a whole allocation needs nothing, so no fault can strand an address. */
static void free_somehow(gpumem_stream *stream, void *pointer, uint64_t size)
{
    gpumem_buffer *buffer = NULL;
    if (!TRY(gpumem_free(stream, pointer)))
        MUST(gpumem_buffer_adopt(now.device, (uintptr_t)pointer, size, &buffer));
    gpumem_buffer_release(buffer);
}

void chapter_addresses(void)
{
    void *pointers[40] = {0}; /* more than the first table takes */
    gpumem_buffer *buffer = NULL;
    for (size_t i = 0; i < COUNT(pointers); i++)
        if (!TRY(gpumem_malloc(FIRST, KIB, &pointers[i])))
            CHECK(!pointers[i]);
    if (pointers[3] && TRY(gpumem_buffer_find(now.device, (uintptr_t)pointers[3] + 9, &buffer)))
        CHECK(gpumem_buffer_address(buffer) == (uintptr_t)pointers[3]);
    item_keep(item_of(FIRST, buffer));
    for (size_t i = 0; i < COUNT(pointers); i++)
        free_somehow(i < 2 ? SECOND : FIRST, pointers[i], KIB);

    item leaked = TAKE(SECOND, 2 * KIB);
    uint64_t address = 0;
    if (leaked.buffer && TRY(gpumem_buffer_leak(leaked.buffer, &address))) {
        if (TRY(gpumem_buffer_adopt(now.device, address, KIB, &buffer))) {
            leaked = item_of(SECOND, buffer);
        } else {
            free_somehow(SECOND, (void *)(uintptr_t)address, 2 * KIB);
            leaked = (item){0};
        }
    }
    item_keep(leaked);
    (void)TRY(gpumem_buffer_adopt(now.device, 0, 0, &buffer));
    gpumem_buffer_release(buffer);
}

static void hand_back(void *imports)
{
    __atomic_fetch_sub((unsigned *)imports, 1, __ATOMIC_SEQ_CST);
}

void chapter_foreign(void)
{
    gpumem_buffer *buffer = NULL;
    if (TRY(gpumem_buffer_import(FIRST, given.native_memory, KIB, KIB, hand_back, &now.imports,
                                 &buffer)))
        now.imports++;
    item items[] = {item_of(FIRST, buffer), TAKE(FIRST, now.large, .flags = GPUMEM_ALLOC_DEDICATED),
                    TAKE(FIRST, KIB, .kind = GPUMEM_KIND_PINNED, .flags = GPUMEM_ALLOC_DEDICATED)};
    for (size_t i = 0; i < COUNT(items); i++) {
        hand_to(&items[i], SECOND);
        item_drop(&items[i]);
    }
    (void)TRY(gpumem_stream_sync(SECOND));
    item_keep(TAKE(SECOND, now.large, .flags = GPUMEM_ALLOC_DEDICATED, .tag = "dedicated"));
}

static int give_way(void *spare, gpumem_kind kind, uint64_t size, uint32_t attempt)
{
    (void)kind;
    (void)size;
    gpumem_buffer_release(((item *)spare)->buffer);
    *(item *)spare = (item){0};
    return attempt == 1;
}

/* Streams that have to borrow from each other, and a callback that makes room. */
void chapter_budget(void)
{
    gpumem_stats stats = {.struct_size = sizeof stats};
    (void)TRY(gpumem_device_trim(now.device));
    MUST(gpumem_device_stats(now.device, GPUMEM_KIND_STORAGE, &stats));
    uint64_t budget = stats.reserved_bytes + 40 * MIB;
    MUST(gpumem_device_set_budget(now.device, GPUMEM_KIND_STORAGE, budget));
    item lent = TAKE(FIRST, 30 * MIB);
    item_drop(&lent);
    item borrowed = TAKE(SECOND, 30 * MIB);
    gpumem_buffer *refused = NULL;
    if (borrowed.buffer)
        (void)EXPECT(GPUMEM_ERROR_OVER_BUDGET, gpumem_alloc(FIRST, budget - 20 * MIB, &refused));
    item_check(&borrowed);
    MUST(gpumem_device_set_oom_callback(now.device, give_way, &borrowed));
    item larger = TAKE(FIRST, 34 * MIB);
    MUST(gpumem_device_set_oom_callback(now.device, NULL, NULL));
    item_drop(&borrowed);
    item_drop(&larger);
    (void)TRY(gpumem_device_set_budget(now.device, GPUMEM_KIND_STORAGE, MIB));
    MUST(gpumem_device_set_budget(now.device, GPUMEM_KIND_STORAGE, UINT64_MAX));
}

static bool is_apart(const item *item, uint64_t address, uint64_t size)
{
    uint64_t own = gpumem_buffer_address(item->buffer);
    return !item->buffer || !address || own >= address + size ||
           own + gpumem_buffer_size(item->buffer) <= address;
}

/* Both streams are in the arena. Gives the address of a temporary. */
static uint64_t capture(item *outsider, gpumem_buffer **result)
{
    gpumem_buffer *temporary = NULL;
    gpumem_fence fence;
    if (outsider->buffer)
        (void)TRY(gpumem_buffer_use(outsider->buffer, SECOND));
    if (TRY(gpumem_upload(FIRST, given.bytes, SMALL, &temporary)) &&
        TRY(gpumem_stream_mark(FIRST, &fence)) && TRY(gpumem_stream_wait(SECOND, fence)))
        (void)TRY(gpumem_clone(SECOND, temporary, result));
    uint64_t address = gpumem_buffer_address(temporary);
    gpumem_buffer_release(temporary);
    return address;
}

void chapter_arenas(void)
{
    item outsiders[] = {TAKE(FIRST, SMALL), TAKE(FIRST, SMALL)};
    uint64_t kept[3] = {0};
    gpumem_arena *arena = NULL;
    gpumem_buffer *result = NULL;
    if (TRY(gpumem_arena_create(now.device, &arena)) && TRY(gpumem_arena_enter(arena, FIRST))) {
        if (TRY(gpumem_arena_enter(arena, SECOND))) {
            kept[2] = capture(&outsiders[0], &result);
            MUST(gpumem_arena_leave(arena, SECOND));
        }
        for (size_t i = 0; i < COUNT(outsiders); i++) {
            kept[i] = gpumem_buffer_address(outsiders[i].buffer);
            gpumem_buffer_release(outsiders[i].buffer);
            outsiders[i] = (item){0};
        }
        MUST(gpumem_arena_leave(arena, FIRST));
    }
    gpumem_arena *passing = NULL; /* its end must not let go of what the other keeps */
    if (TRY(gpumem_arena_create(now.device, &passing)))
        (void)TRY(gpumem_arena_enter(passing, FIRST));
    gpumem_arena_release(passing);
    if (result)
        check_bytes(SECOND, result, given.bytes, SMALL);
    (void)TRY(gpumem_stream_sync(FIRST));
    for (size_t i = 0; i < COUNT(outsiders); i++) {
        item_drop(&outsiders[i]);
        item later = TAKE(FIRST, SMALL);
        for (size_t k = 0; k < COUNT(kept); k++)
            CHECK(now.is_lost || is_apart(&later, kept[k], SMALL));
        item_keep(later);
    }
    gpumem_arena_release(arena);
    item_keep(item_of(SECOND, result));
}

static void count_tagged(void *count, const gpumem_range_info *range)
{
    *(unsigned *)count += strcmp(range->tag, "reported") == 0;
}

void chapter_reports(void)
{
    item items[] = {TAKE(FIRST, 64 * now.large, .tag = "reported"), TAKE(SECOND, KIB)};
    for (gpumem_report_format format = 0; format <= GPUMEM_REPORT_JSON; format++) {
        char *report = NULL;
        if (TRY(gpumem_device_report(now.device, format, &report)))
            CHECK(!items[0].buffer || strstr(report, "\"reported\""));
        free(report);
    }
    unsigned tagged = 0;
    gpumem_visitor visitor = {sizeof visitor, &tagged, .range = count_tagged};
    if (TRY(gpumem_device_visit(now.device, &visitor)))
        CHECK(!tagged == !items[0].buffer);
    gpumem_device_info info = {.struct_size = sizeof info};
    if (TRY(gpumem_device_get_info(now.device, &info)))
        CHECK(info.total_bytes && info.alignment);
    for (size_t i = 0; i < COUNT(items); i++)
        item_drop(&items[i]);
}

/* The default stream as a bare one. Adopting needs nothing, so no fault can strand an address. */
void chapter_bare(void)
{
    if (backend_wraps_device())
        return;
    void *pointers[3] = {0};
    gpumem_buffer *buffer = NULL;
    for (size_t i = 0; i < COUNT(pointers); i++)
        if (!TRY(gpumem_malloc_on(now.device, NULL, now.large, 0, &pointers[i])))
            CHECK(!pointers[i]);
    for (size_t i = 0; i < COUNT(pointers); i++) {
        if (!TRY(gpumem_free_on(now.device, i ? NULL : gpumem_stream_native(FIRST), pointers[i])))
            MUST(gpumem_buffer_adopt(now.device, (uintptr_t)pointers[i], now.large, &buffer));
        gpumem_buffer_release(buffer);
        buffer = NULL;
    }
    item shared = TAKE(FIRST, now.large);
    if (shared.buffer) {
        (void)TRY(gpumem_buffer_record_use_on(shared.buffer, gpumem_stream_native(SECOND)));
        (void)TRY(gpumem_buffer_record_use_anywhere(shared.buffer));
    }
    item_drop(&shared);
    (void)TRY(gpumem_device_sync(now.device));
    item_keep(TAKE(SECOND, 3 * now.large));
}
