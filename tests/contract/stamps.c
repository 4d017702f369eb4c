/* Writes stamps and reads them back, with one strided copy each. */
#include "stamps.h"

#include "driver.h"

#include <string.h>

enum {
    MOST_PLACES = 8,
    MOST_RECORDS = 4096,
    NOT_READ = 0xff /* in every byte; fresh device memory holds zeros */
};

struct record {
    uint32_t places[MOST_PLACES];
    uint32_t stamp;
    unsigned place_count; /* of a reading */
    unsigned owner;       /* of a stamp */
};

struct places {
    uint64_t first, stride;
    unsigned count;
};

/* Both are pinned, and leave record 0 unused. */
static struct record *stamps, *readings;
static unsigned stamp_count, reading_count;

/* Places are at the addresses that a power of two divides, so buffers of different sizes that share
 * memory mostly share places too. */
static struct places places_of(const gpumem_buffer *buffer)
{
    uint64_t start = gpumem_buffer_address(buffer);
    uint64_t size = gpumem_buffer_size(buffer);
    uint64_t stride = 256;
    while (stride * MOST_PLACES < size)
        stride *= 2;
    uint64_t first = (start + stride - 1) / stride * stride;
    return (struct places){first, stride, (unsigned)((start + size - first + stride - 1) / stride)};
}

static struct record *new_table(void)
{
    void *table = NULL;
    DRIVER(cuMemHostAlloc, &table, MOST_RECORDS * sizeof(struct record), 0);
    return table;
}

void stamps_start(void)
{
    stamps = new_table();
    readings = new_table();
}

static struct record *next_record(struct record *table, unsigned *count)
{
    if (++*count == MOST_RECORDS)
        give_up("the program is too long", "raise MOST_RECORDS");
    return &table[*count];
}

static void copy(uint64_t to, uint64_t to_pitch, uint64_t from, uint64_t from_pitch, unsigned count,
                 void *stream)
{
    CUDA_MEMCPY2D rows = {.dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = to,
                          .dstPitch = to_pitch,
                          .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = from,
                          .srcPitch = from_pitch,
                          .WidthInBytes = sizeof(uint32_t),
                          .Height = count};
    DRIVER(cuMemcpy2DAsync_v2, &rows, stream);
}

uint32_t stamp_write(const gpumem_buffer *buffer, void *stream, unsigned owner)
{
    struct record *record = next_record(stamps, &stamp_count);
    record->owner = owner;
    for (unsigned i = 0; i < MOST_PLACES; i++)
        record->places[i] = stamp_count;
    struct places places = places_of(buffer);
    copy(places.first, places.stride, (uintptr_t)record->places, sizeof(uint32_t), places.count,
         stream);
    return stamp_count;
}

bool stamp_is_foreign(const gpumem_buffer *buffer, unsigned owner)
{
    uint32_t stamp = 0;
    if (!driver.control->peek(&stamp, places_of(buffer).first, sizeof stamp))
        give_up("a new buffer", "it has no memory behind it");
    return stamp != 0 && stamp <= stamp_count && stamps[stamp].owner != owner;
}

unsigned reading_queue(const gpumem_buffer *buffer, void *stream, uint32_t stamp)
{
    struct record *record = next_record(readings, &reading_count);
    struct places places = places_of(buffer);
    memset(record->places, NOT_READ, sizeof record->places);
    record->stamp = stamp;
    record->place_count = places.count;
    copy((uintptr_t)record->places, sizeof(uint32_t), places.first, places.stride, places.count,
         stream);
    return reading_count;
}

bool reading_is_queued(unsigned reading)
{
    return reading && readings[reading].places[0] == UINT32_MAX;
}

static bool is_right(const struct record *reading)
{
    for (unsigned i = 0; i < reading->place_count; i++)
        if (reading->places[i] != reading->stamp)
            return false;
    return true;
}

unsigned readings_wrong(void)
{
    driver.control->run();
    if (driver.control->violations())
        give_up("the driver was misused", driver.control->first_violation());
    unsigned wrong = 0;
    for (unsigned i = 1; i <= reading_count; i++)
        wrong += !is_right(&readings[i]);
    return wrong;
}
