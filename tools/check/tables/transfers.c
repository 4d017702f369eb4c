/* Cases: a queue's fills and copies change exactly the bytes that they name. */
#include "check/tables/probe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SIZE = 320 << 10,
    NEIGHBOURS = 512
};

typedef struct part {
    uint64_t to;
    uint64_t from;
    uint64_t size;
} part;

/* Drivers take other paths for whole words, and for ranges past 64 KiB. */
static const part parts[] = {{256, 512, 1024}, {0, 0, 1},       {1, 2, 2},
                             {7, 4, 13},       {4, 3, 255},     {4093, 1, 65537},
                             {13, 13, 200003}, {SIZE - 3, 0, 3}};

/* Each part is checked as far as this, and the last one reaches the block's end. */
static uint64_t reach_of(const part *each)
{
    return LEAST(each->to + each->size + NEIGHBOURS, SIZE);
}

static void fills_are_exact(void)
{
    queue *own = queue_new();
    for (gpumem_kind kind = 0; kind < probe.kind_count; kind++) {
        block *made = block_new(kind, SIZE);
        uint8_t *model = bytes_scribble(made, SIZE, kind);
        for (const part *each = parts; each < parts + COUNT(parts); each++) {
            uint8_t byte = (uint8_t)(0x81 + (each - parts));
            QUEUES(fill, own->plain, &made->plain, each->to, byte, each->size);
            queue_settle(own);
            memset(model + each->to, byte, each->size);
            bytes_expect("queues.fill", made, 0, model, reach_of(each),
                         "after a fill of %" PRIu64 " bytes at %" PRIu64 " of a %s block",
                         each->size, each->to, gpumem_kind_name(kind));
        }
        free(model);
        block_free(made);
    }
}

/* The two sides use different halves of the byte values, so that no missed byte matches. */
static uint8_t *scribble_high(block *to, uint64_t size)
{
    uint8_t *model = bytes_scribble(to, size, size);
    for (uint64_t i = 0; i < size; i++)
        model[i] |= 0x80;
    bytes_put(to, 0, model, size);
    return model;
}

static void copy_parts(queue *own, block *to, block *from)
{
    uint8_t *source = bytes_scribble(from, SIZE, 5);
    uint8_t *model = scribble_high(to, SIZE);
    for (const part *each = parts; each < parts + COUNT(parts); each++) {
        QUEUES(copy, own->plain, &to->plain, each->to, &from->plain, each->from, each->size);
        queue_settle(own);
        memcpy(model + each->to, source + each->from, each->size);
        bytes_expect("queues.copy", to, 0, model, reach_of(each),
                     "after a copy of %" PRIu64 " bytes from %" PRIu64 " of a %s block to %" PRIu64
                     " of a %s block",
                     each->size, each->from, gpumem_kind_name(from->plain.kind), each->to,
                     gpumem_kind_name(to->plain.kind));
    }
    bytes_expect("queues.copy", from, 0, source, SIZE, "in the source of several copies");
    free(source);
    free(model);
}

static void copies_are_exact(void)
{
    queue *own = queue_new();
    for (gpumem_kind from_kind = 0; from_kind < probe.kind_count; from_kind++) {
        block *from = block_new(from_kind, SIZE);
        for (gpumem_kind to_kind = 0; to_kind < probe.kind_count; to_kind++) {
            block *to = block_new(to_kind, SIZE);
            copy_parts(own, to, from);
            block_free(to);
        }
        block_free(from);
    }
}

static void large_ones_are_exact(void)
{
    const uint64_t half = 5 * MIB;
    const uint64_t size = half - 11;
    queue *own = queue_new();
    block *made = block_new(GPUMEM_KIND_STORAGE, 2 * half);
    uint8_t *model = bytes_scribble(made, 2 * half, 6);
    QUEUES(fill, own->plain, &made->plain, half + 1, 0x99, size + 8);
    queue_settle(own);
    memset(model + half + 1, 0x99, size + 8);
    bytes_expect("queues.fill", made, 0, model, 2 * half,
                 "after a fill of %" PRIu64 " bytes at %" PRIu64, size + 8, half + 1);
    QUEUES(copy, own->plain, &made->plain, half + 5, &made->plain, 2, size);
    queue_settle(own);
    memcpy(model + half + 5, model + 2, size);
    bytes_expect("queues.copy", made, 0, model, 2 * half,
                 "after a copy of %" PRIu64 " bytes from 2 to %" PRIu64 " within a block", size,
                 half + 5);
    free(model);
}

static void copy_rows(queue *own, gpumem_kind to_kind, gpumem_kind from_kind, gpumem_copy_2d rows)
{
    uint64_t to_size = rows.to_offset + rows.height * rows.to_pitch + NEIGHBOURS;
    uint64_t from_size = rows.from_offset + rows.height * rows.from_pitch;
    block *to = block_new(to_kind, to_size);
    block *from = block_new(from_kind, from_size);
    uint8_t *source = bytes_scribble(from, from_size, 7);
    uint8_t *model = scribble_high(to, to_size);
    rows.to = &to->plain;
    rows.from = &from->plain;
    QUEUES(copy_2d, own->plain, &rows);
    queue_settle(own);
    for (uint64_t row = 0; row < rows.height; row++)
        memcpy(model + rows.to_offset + row * rows.to_pitch,
               source + rows.from_offset + row * rows.from_pitch, rows.width);
    bytes_expect("queues.copy_2d", to, 0, model, to_size,
                 "after a copy of %" PRIu64 " rows of %" PRIu64
                 " bytes, from %s with pitch %" PRIu64 " to %" PRIu64 " of %s with pitch %" PRIu64,
                 rows.height, rows.width, gpumem_kind_name(from_kind), rows.from_pitch,
                 rows.to_offset, gpumem_kind_name(to_kind), rows.to_pitch);
    free(source);
    free(model);
    block_free(to);
    block_free(from);
}

static void rows_are_exact(void)
{
    /* Width, height, source pitch and destination pitch. Some drivers stop at 65,535 rows. */
    static const uint64_t shapes[][4] = {{100, 37, 101, 256},
                                         {100, 37, 128, 100},
                                         {64, 9, 64, 64},
                                         {999, 1, 999, 999},
                                         {3, 66000, 4, 7}};
    queue *own = queue_new();
    if (!probe.queues.copy_2d)
        case_skip("the plugin has no queues.copy_2d");
    for (size_t i = 0; i < COUNT(shapes); i++) {
        const uint64_t *shape = shapes[i];
        gpumem_copy_2d rows = {sizeof rows, NULL,     5,        shape[3], NULL,
                               9,           shape[2], shape[0], shape[1]};
        copy_rows(own, GPUMEM_KIND_STORAGE, GPUMEM_KIND_STORAGE, rows);
        if (i < 2) {
            copy_rows(own, GPUMEM_KIND_STORAGE, GPUMEM_KIND_PINNED, rows);
            copy_rows(own, GPUMEM_KIND_STAGING, GPUMEM_KIND_STORAGE, rows);
        }
    }
}

static void a_mapping_lasts(void)
{
    queue *own = queue_new();
    block *device = block_new(GPUMEM_KIND_STORAGE, SIZE);
    bool any = false;
    for (gpumem_kind kind = GPUMEM_KIND_STAGING; kind < probe.kind_count; kind++) {
        if (probe.memory[kind].flags & GPUMEM_MEMORY_EXCLUSIVE)
            continue;
        any = true;
        block *visible = block_new(kind, SIZE);
        block_map(visible);
        uint8_t *pattern = bytes_scribble(visible, SIZE, kind);
        QUEUES(copy, own->plain, &device->plain, 0, &visible->plain, 0, SIZE);
        QUEUES(fill, own->plain, &visible->plain, 0, 0xC1, SIZE);
        queue_settle(own);
        bytes_expect(carriers_of(kind), device, 0, pattern, SIZE,
                     "in a copy of what the host wrote to a block that is still mapped");
        bytes_expect(carriers_of(kind), visible, 0, memset(pattern, 0xC1, SIZE), SIZE,
                     "through a pointer that was mapped before the device filled the block");
        free(pattern);
    }
    if (!any)
        case_skip("all host-visible memory is GPUMEM_MEMORY_EXCLUSIVE");
}

/* The host never invalidates the half that the device fills, so its own view of that is stale. */
static void flush_spares_other_bytes(void)
{
    queue *own = queue_new();
    bool any = false;
    for (gpumem_kind kind = GPUMEM_KIND_STAGING; kind < probe.kind_count; kind++) {
        uint32_t flags = probe.memory[kind].flags;
        if (!(flags & GPUMEM_MEMORY_NONCOHERENT) ||
            (kind == GPUMEM_KIND_STAGING && (flags & GPUMEM_MEMORY_EXCLUSIVE)))
            continue;
        any = true;
        uint64_t half = whole_units(kind, NEIGHBOURS);
        block *visible = block_new(kind, 2 * half);
        uint8_t *host = block_map(visible);
        uint8_t *wanted = bytes_scribble(visible, 2 * half, kind);
        QUEUES(fill, own->plain, &visible->plain, half, 0xC1, half);
        queue_settle(own);
        memset(host, 0xC2, half);
        MEMORY(kind, flush, &visible->plain, 0, 2 * half);
        char entry[ENTRY_SIZE];
        (void)snprintf(entry, sizeof entry, "%s", entry_name(kind, "flush"));
        bytes_expect(entry, visible, half, memset(wanted, 0xC1, half), half,
                     "after the device filled atoms that the host had not written, and a flush "
                     "covered them");
        bytes_expect(entry, visible, 0, memset(wanted, 0xC2, half), half,
                     "after a flush of more than the host had written");
        free(wanted);
    }
    if (!any)
        case_skip("no memory that stays mapped is GPUMEM_MEMORY_NONCOHERENT");
}

const case_list transfer_cases = PROBE_CASES(
    {"transfers.fills_are_exact",
     "A fill sets exactly its bytes, in a block of any kind, at any offset and size.",
     fills_are_exact, 0},
    {"transfers.copies_are_exact",
     "A copy moves exactly its bytes, between blocks of any kinds, at any offsets.",
     copies_are_exact, 0},
    {"transfers.large_ones_are_exact",
     "Fills and copies of several MiB are exact, within a block too.", large_ones_are_exact, 0},
    {"transfers.rows_are_exact", "copy_2d moves every row, and leaves the padding alone.",
     rows_are_exact, 0},
    {"transfers.mappings_last",
     "Unless memory is EXCLUSIVE, the host and the device see each other's writes while it is "
     "mapped.",
     a_mapping_lasts, 0},
    {"transfers.flush_spares_other_bytes",
     "flush spares the atoms that the host has not written, which the device may have.",
     flush_spares_other_bytes, 0});
