/* A shelf: holes that are indexed by size for best fit, and that merge with their neighbours.
 * It knows nothing of devices or streams. Its lane's lock guards it. */
#ifndef GPUMEM_POOL_SHELF_H
#define GPUMEM_POOL_SHELF_H

#include "base/arithmetic.h"
#include "pool/depot.h"

#include <float.h>

/* Sizes run from 2^CLASS_BITS to below 2^SIZE_BITS, with 2^CLASS_BITS classes to a doubling. */
enum {
    CLASS_BITS = 4,
    SIZE_BITS = 44,
    CLASS_COUNT = (SIZE_BITS - CLASS_BITS) << CLASS_BITS,
    CLASS_WORDS = CLASS_COUNT / 64,
    /* How many holes of one class the warm path compares. A class seldom has more. */
    WARM_LOOKS = 8
};

#define SMALLEST_EXTENT ((uint64_t)1 << CLASS_BITS)
#define LARGEST_EXTENT ((uint64_t)1 << (SIZE_BITS - 2))

struct shelf {
    uint64_t free_bytes;
    uint64_t words_in_use; /* a bit for each word below that is not 0 */
    uint64_t classes_in_use[CLASS_WORDS];
    lane *lane;
    range *holes[CLASS_COUNT];
};

/* A double's exponent and leading fraction bits are the class, and converting to one is quicker
 * than a bit scan and a shift. */
static inline unsigned size_class(uint64_t size)
{
    union {
        double value;
        uint64_t bits;
    } number = {(double)(int64_t)size};
    return (unsigned)(number.bits >> (DBL_MANT_DIG - 1 - CLASS_BITS)) -
           ((DBL_MAX_EXP - 1 + CLASS_BITS) << CLASS_BITS);
}

static inline void shelf_insert(shelf *shelf, range *hole, unsigned class)
{
    chain_push(&shelf->holes[class], hole);
    shelf->classes_in_use[class / 64] |= (uint64_t)1 << (class % 64);
    shelf->words_in_use |= (uint64_t)1 << (class / 64);
}

static inline void shelf_remove(shelf *shelf, range *hole, unsigned class)
{
    chain_remove(hole);
    uint64_t word = shelf->classes_in_use[class / 64];
    word ^= (uint64_t)!shelf->holes[class] << (class % 64);
    shelf->classes_in_use[class / 64] = word;
    shelf->words_in_use ^= (uint64_t)!word << (class / 64);
}

static inline void shelf_resize(shelf *shelf, range *hole, uint64_t size)
{
    unsigned before = size_class(hole->size);
    unsigned after = size_class(size);
    hole->size = size;
    if (before != after) {
        shelf_remove(shelf, hole, before);
        shelf_insert(shelf, hole, after);
    }
}

static inline range *best_of_class(range *hole, uint64_t size, size_t looks)
{
    range *best = NULL;
    uint64_t best_waste = LARGEST_EXTENT * 4;
    for (; hole && looks; hole = hole->chain, looks--) {
        uint64_t waste = hole->size - size; /* wraps if the hole is too small */
        if (!waste)
            return hole;
        if (waste < best_waste) {
            best = hole;
            best_waste = waste;
        }
    }
    return best;
}

/* The smallest hole of at least `size`, comparing at most `looks` holes of a class. */
static inline range *shelf_find(const shelf *shelf, uint64_t size, size_t looks)
{
    unsigned class = size_class(size);
    range *best = best_of_class(shelf->holes[class], size, looks);
    if (best)
        return best;
    unsigned word = class / 64;
    uint64_t above = shelf->classes_in_use[word] & (~(uint64_t)1 << (class % 64));
    if (!above) {
        uint64_t words_above = shelf->words_in_use & (~(uint64_t)1 << word);
        if (!words_above)
            return NULL;
        word = (unsigned)__builtin_ctzll(words_above);
        above = shelf->classes_in_use[word];
    }
    best = shelf->holes[word * 64 + (unsigned)__builtin_ctzll(above)];
    return best->chain ? best_of_class(best, size, WARM_LOOKS) : best;
}

/* Cuts `size` bytes off the front of a hole; the caller sets their state. Needs one cell. */
static inline range *shelf_take_front(shelf *shelf, stock *stock, range *hole, uint64_t size)
{
    shelf->free_bytes -= size;
    if (hole->size == size) {
        shelf_remove(shelf, hole, size_class(size));
        return hole;
    }
    range *front = &stock_take(stock)->range;
    front->address = hole->address;
    front->tag = hole->tag;
    front->block = hole->block;
    range_link(hole->previous, front);
    range_link(front, hole);
    hole->address += size;
    shelf_resize(shelf, hole, hole->size - size);
    return front;
}

/* The same from the back of a hole that is larger. */
static inline range *shelf_take_back(shelf *shelf, stock *stock, range *hole, uint64_t size)
{
    shelf->free_bytes -= size;
    range *back = &stock_take(stock)->range;
    back->address = hole->address + hole->size - size;
    back->tag = hole->tag;
    back->block = hole->block;
    range_link(back, hole->next);
    range_link(hole, back);
    shelf_resize(shelf, hole, hole->size - size);
    return back;
}

/* Large buffers fill a large hole from the front. Small ones among them would each keep a page from
 * being stitched or trimmed, so they gather at the back. */
static inline bool belongs_at_back(const range *hole, uint64_t size)
{
    return hole->size >= 256 * MIB && size <= 64 * KIB;
}

/* Makes a hole of a range in one of the shelf's spans. A merged hole keeps the latest tag. */
static inline void shelf_put(shelf *shelf, stock *stock, range *freed, uint64_t tag)
{
    range *before = freed->previous;
    range *after = freed->next;
    uint64_t size = after->address - freed->address;
    shelf->free_bytes += size;

    if (after->state == RANGE_FREE) {
        if (before->state == RANGE_FREE) {
            shelf_remove(shelf, before, size_class(before->size));
            size += before->size;
            tag = most(tag, before->tag);
            range *merged = before;
            before = merged->previous;
            stock_put(stock, merged);
        }
        range_link(before, after);
        after->address -= size;
        after->tag = most(tag, after->tag);
        shelf_resize(shelf, after, after->size + size);
        stock_put(stock, freed);
    } else if (before->state == RANGE_FREE) {
        range_link(before, after);
        before->tag = most(tag, before->tag);
        shelf_resize(shelf, before, before->size + size);
        stock_put(stock, freed);
    } else {
        freed->size = size;
        freed->tag = tag;
        freed->state = RANGE_FREE;
        shelf_insert(shelf, freed, size_class(size));
    }
}

/* Cuts a piece out of a hole. The hole's record keeps its address, as what is left in front or as
 * the piece. Needs two cells. */
range *shelf_carve(shelf *shelf, stock *stock, range *hole, uint64_t address, uint64_t size);

/* These go through the holes from the largest class down. To take a hole off the shelf on the way,
 * ask for its successor first. */
range *shelf_first(const shelf *shelf);
range *shelf_next(const shelf *shelf, const range *hole);

/* The latest tag of any hole. */
uint64_t shelf_latest_tag(const shelf *shelf);

#endif
