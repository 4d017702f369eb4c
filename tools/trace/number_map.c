/* The number map: open addressing with linear probing, and no removal. */
#include "trace/number_map.h"

#include <stdlib.h>
#include <sys/random.h>

enum {
    FIRST_CAPACITY = 64
};

typedef struct number_entry {
    uint64_t key;
    uint32_t value;
    bool taken;
} number_entry;

/* The key's entry, or the vacant one where it belongs. */
static number_entry *probe(const number_map *map, uint64_t key)
{
    size_t mask = map->capacity - 1;
    size_t index = (size_t)number_scramble(key ^ map->secret) & mask;
    while (map->entries[index].taken && map->entries[index].key != key)
        index = (index + 1) & mask;
    return &map->entries[index];
}

static bool grow(number_map *map)
{
    number_map larger = *map;
    larger.capacity = map->capacity ? 2 * map->capacity : FIRST_CAPACITY;
    larger.entries = calloc(larger.capacity, sizeof *larger.entries);
    if (!larger.entries)
        return false;
    if (!map->capacity && getrandom(&larger.secret, sizeof larger.secret, GRND_NONBLOCK) < 0)
        larger.secret = (uintptr_t)larger.entries;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].taken)
            *probe(&larger, map->entries[i].key) = map->entries[i];
    free(map->entries);
    *map = larger;
    return true;
}

uint32_t *number_map_find(const number_map *map, uint64_t key)
{
    if (!map->capacity)
        return NULL;
    number_entry *entry = probe(map, key);
    return entry->taken ? &entry->value : NULL;
}

bool number_map_put(number_map *map, uint64_t key, uint32_t value)
{
    if (map->count >= map->capacity / 4 * 3 && !grow(map))
        return false;
    number_entry *entry = probe(map, key);
    map->count += !entry->taken;
    *entry = (number_entry){.key = key, .value = value, .taken = true};
    return true;
}

void number_map_free(number_map *map)
{
    free(map->entries);
    *map = (number_map){0};
}
