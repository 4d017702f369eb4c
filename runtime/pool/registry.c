/* Finds a lane's leaked and malloc'd buffers by address. */
#include "pool/registry.h"

#include "base/arithmetic.h"

#include <stdlib.h>

enum {
    FIRST_CAPACITY = 64
};

typedef struct registry_slot {
    uint64_t key;
    range *buffer; /* NULL in an empty slot */
} slot;

static size_t home_of(const registry *registry, uint64_t key)
{
    return (size_t)(((key ^ (key >> 8) ^ (key >> 21)) * 0x9E3779B97F4A7C15) >> registry->shift);
}

static size_t after(const registry *registry, size_t index)
{
    return (index + 1) & (registry->capacity - 1);
}

static uint64_t anchor_of(const range *buffer)
{
    uint64_t last = buffer->address + buffer->size - 1;
    return round_down(last, (uint64_t)1 << top_bit((buffer->address - 1) ^ last));
}

static inline void insert(registry *registry, uint64_t key, range *buffer)
{
    size_t index = home_of(registry, key);
    while (registry->slots[index].buffer)
        index = after(registry, index);
    registry->slots[index] = (slot){key, buffer};
    registry->used++;
}

/* Later entries move up into the vacancy, so that no search is cut short by it. */
static inline void erase(registry *registry, uint64_t key, const range *buffer)
{
    slot *slots = registry->slots;
    size_t mask = registry->capacity - 1;
    size_t vacant = home_of(registry, key);
    while (slots[vacant].buffer != buffer || slots[vacant].key != key)
        vacant = after(registry, vacant);
    for (size_t index = after(registry, vacant); slots[index].buffer;
         index = after(registry, index)) {
        if (((index - home_of(registry, slots[index].key)) & mask) >= ((index - vacant) & mask)) {
            slots[vacant] = slots[index];
            vacant = index;
        }
    }
    slots[vacant].buffer = NULL;
    registry->used--;
}

void registry_add(registry *registry, range *buffer)
{
    insert(registry, buffer->address, buffer);
    if (UNLIKELY(registry->anchored) && anchor_of(buffer) != buffer->address)
        insert(registry, anchor_of(buffer), buffer);
}

void registry_remove(registry *registry, const range *buffer)
{
    erase(registry, buffer->address, buffer);
    if (UNLIKELY(registry->anchored) && anchor_of(buffer) != buffer->address)
        erase(registry, anchor_of(buffer), buffer);
}

static bool rebuild(registry *old, bool anchored)
{
    registry grown = {.capacity = old->capacity ? old->capacity * 2 : FIRST_CAPACITY,
                      .anchored = anchored};
    grown.shift = 64 - top_bit(grown.capacity);
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < old->capacity; i++) {
        range *buffer = old->slots[i].buffer;
        if (buffer && buffer->address == old->slots[i].key)
            registry_add(&grown, buffer);
    }
    free(old->slots);
    *old = grown;
    return true;
}

bool registry_grow(registry *registry)
{
    return registry_has_room(registry) || rebuild(registry, registry->anchored);
}

/* A buffer under `key` that contains `address`, and if `exact` starts there. */
static inline range *look_up(const registry *registry, uint64_t key, uint64_t address, bool exact)
{
    for (size_t index = home_of(registry, key); registry->slots[index].buffer;
         index = after(registry, index)) {
        range *buffer = registry->slots[index].buffer;
        if (registry->slots[index].key == key &&
            address - buffer->address < (exact ? 1 : buffer->size))
            return buffer;
    }
    return NULL;
}

range *registry_find(const registry *registry, uint64_t address)
{
    return registry->used ? look_up(registry, address, address, true) : NULL;
}

range *registry_take(registry *registry, uint64_t address)
{
    range *buffer = registry_find(registry, address);
    if (buffer)
        registry_remove(registry, buffer);
    return buffer;
}

bool registry_find_around(registry *registry, uint64_t address, range **out)
{
    *out = registry_find(registry, address);
    if (*out || !registry->used)
        return true;
    if (!registry->anchored && !rebuild(registry, true))
        return false;
    for (uint64_t unit = 1; unit && !*out; unit <<= 1) {
        *out = look_up(registry, round_down(address, unit), address, false);
        if (!*out)
            *out = look_up(registry, round_up(address, unit), address, false);
    }
    return true;
}

void registry_trim(registry *registry)
{
    if (registry->used)
        return;
    free(registry->slots);
    *registry = (struct registry){0};
}
