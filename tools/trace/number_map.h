/* A hash table from any 64-bit number to a 32-bit one, with no record allocated for each key. */
#ifndef GPUMEM_TRACE_NUMBER_MAP_H
#define GPUMEM_TRACE_NUMBER_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Empty when zeroed. */
typedef struct number_map {
    struct number_entry *entries;
    size_t capacity;
    size_t count;
    uint64_t secret; /* random, so that no file can be written to make its keys collide */
} number_map;

/* The key's value, to read or change until the next put, or NULL. */
uint32_t *number_map_find(const number_map *map, uint64_t key);

/* Adds or replaces. False if memory ran out. */
bool number_map_put(number_map *map, uint64_t key, uint32_t value);

void number_map_free(number_map *map);

/* A bijection in which each bit of the result depends on every bit of `number`: the finaliser of
 * SplitMix64. */
static inline uint64_t number_scramble(uint64_t number)
{
    number = (number ^ (number >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    number = (number ^ (number >> 27)) * UINT64_C(0x94d049bb133111eb);
    return number ^ (number >> 31);
}

#endif
