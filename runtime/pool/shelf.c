/* The parts of a shelf that the warm path does not need. */
#include "pool/shelf.h"

/* Splits `whole` at `address` and returns the rear part, in the same state. */
static range *split(stock *stock, range *whole, uint64_t address)
{
    range *rear = &stock_take(stock)->range;
    *rear = (range){.address = address,
                    .size = whole->address + whole->size - address,
                    .tag = whole->tag,
                    .block = whole->block,
                    .state = whole->state};
    whole->size -= rear->size;
    range_link(rear, whole->next);
    range_link(whole, rear);
    return rear;
}

range *shelf_carve(shelf *shelf, stock *stock, range *hole, uint64_t address, uint64_t size)
{
    shelf_remove(shelf, hole, size_class(hole->size));
    range *piece = hole;
    if (address > hole->address) {
        piece = split(stock, hole, address);
        shelf_insert(shelf, hole, size_class(hole->size));
    }
    if (piece->size > size) {
        range *rear = split(stock, piece, address + size);
        shelf_insert(shelf, rear, size_class(rear->size));
    }
    shelf->free_bytes -= size;
    piece->state = RANGE_PIECE;
    piece->chain = NULL;
    piece->details = NULL;
    return piece;
}

static range *first_below(const shelf *shelf, unsigned class)
{
    unsigned word = class / 64;
    uint64_t below = 0;
    if (word < CLASS_WORDS)
        below = shelf->classes_in_use[word] & (((uint64_t)1 << (class % 64)) - 1);
    if (!below) {
        uint64_t words_below = shelf->words_in_use & (((uint64_t)1 << word) - 1);
        if (!words_below)
            return NULL;
        word = top_bit(words_below);
        below = shelf->classes_in_use[word];
    }
    return shelf->holes[word * 64 + top_bit(below)];
}

range *shelf_first(const shelf *shelf)
{
    return first_below(shelf, CLASS_COUNT);
}

range *shelf_next(const shelf *shelf, const range *hole)
{
    return hole->chain ? hole->chain : first_below(shelf, size_class(hole->size));
}

uint64_t shelf_latest_tag(const shelf *shelf)
{
    uint64_t latest = 0;
    for (const range *hole = shelf_first(shelf); hole; hole = shelf_next(shelf, hole))
        latest = most(latest, hole->tag);
    return latest;
}
