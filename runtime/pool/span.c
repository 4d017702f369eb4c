/* Spans: runs of a block's ranges that belong to one shelf. */
#include "pool/span.h"

enum {
    CELLS_FOR_A_CHANGE = 4
};

bool span_prepare(pool *pool, size_t calls)
{
    return stock_ensure(&pool->common.stock, calls * CELLS_FOR_A_CHANGE);
}

static range *make(pool *pool, range_state state, unsigned block, uint64_t address, shelf *owner)
{
    range *made = &stock_take(&pool->common.stock)->range;
    *made =
        (range){.address = address, .owner = owner, .block = block & BLOCK_ID_MASK, .state = state};
    return made;
}

/* Either may be NULL, at the ends of the block. */
static void link_in_block(block *block, range *first, range *second)
{
    *(first ? &first->next : &block->first) = second;
    if (second)
        second->previous = first;
}

/* Ends the span before `second` and starts another there. */
static void cut_before(pool *pool, range *second, shelf *owner)
{
    range *tail = make(pool, RANGE_TAIL, second->block, second->address, owner);
    range *head = make(pool, RANGE_HEAD, second->block, second->address, owner);
    range_link(second->previous, tail);
    range_link(tail, head);
    range_link(head, second);
}

/* Gives a range on `from` a span of its own. */
static void isolate(pool *pool, range *lone, shelf *from)
{
    if (lone->previous->state != RANGE_HEAD)
        cut_before(pool, lone, from);
    if (lone->next->state != RANGE_TAIL)
        cut_before(pool, lone->next, from);
}

static void heal(pool *pool, range *tail, range *head)
{
    if (!tail || !head || tail->state != RANGE_TAIL || head->state != RANGE_HEAD ||
        tail->owner != head->owner)
        return;
    range_link(tail->previous, head->next);
    stock_put(&pool->common.stock, tail);
    stock_put(&pool->common.stock, head);
}

static void join(pool *pool, range *lone, shelf *to)
{
    range *head = lone->previous;
    range *tail = lone->next;
    head->owner = tail->owner = to;
    heal(pool, head->previous, head);
    heal(pool, tail, tail->next);
    /* The lane gains a record, so it gives one up. Otherwise records would pile up where memory
     * flows to, while the lanes that it flows from kept asking for more. */
    if (to->lane != &pool->common)
        stock_return(&to->lane->stock, 1);
}

void span_move(pool *pool, range *moved, shelf *from, shelf *to)
{
    isolate(pool, moved, from);
    join(pool, moved, to);
}

range *span_open_block(pool *pool, block *opened)
{
    range *gap = make(pool, RANGE_GAP, opened->id, opened->native.address, NULL);
    gap->size = opened->native.size;
    chain_push(&opened->gaps, gap);
    opened->first = gap;
    return gap;
}

void span_fill(pool *pool, range *gap, uint64_t size, shelf *to)
{
    block *block = block_of(pool, gap);
    range *head = make(pool, RANGE_HEAD, gap->block, gap->address, to);
    range *filled = make(pool, RANGE_PIECE, gap->block, gap->address, NULL);
    range *tail = make(pool, RANGE_TAIL, gap->block, gap->address + size, to);
    link_in_block(block, gap->previous, head);
    range_link(head, filled);
    range_link(filled, tail);
    gap->address += size;
    gap->size -= size;
    link_in_block(block, tail, gap->size ? gap : gap->next);
    if (!gap->size) {
        chain_remove(gap);
        stock_put(&pool->common.stock, gap);
    }
    join(pool, filled, to);
    shelf_put(to, &to->lane->stock, filled, 0);
}

static void absorb_next_gap(pool *pool, block *block, range *gap)
{
    range *absorbed = gap->next;
    gap->size += absorbed->size;
    link_in_block(block, gap, absorbed->next);
    chain_remove(absorbed);
    stock_put(&pool->common.stock, absorbed);
}

void span_vacate(pool *pool, range *vacated, shelf *from)
{
    block *block = block_of(pool, vacated);
    isolate(pool, vacated, from);
    range *head = vacated->previous;
    range *tail = vacated->next;
    vacated->size = range_extent(vacated);
    vacated->state = RANGE_GAP;
    link_in_block(block, head->previous, vacated);
    link_in_block(block, vacated, tail->next);
    stock_put(&pool->common.stock, head);
    stock_put(&pool->common.stock, tail);
    chain_push(&block->gaps, vacated);

    if (vacated->next && vacated->next->state == RANGE_GAP)
        absorb_next_gap(pool, block, vacated);
    if (vacated->previous && vacated->previous->state == RANGE_GAP)
        absorb_next_gap(pool, block, vacated->previous);
}

void span_close_block(pool *pool, block *closed)
{
    stock_put(&pool->common.stock, closed->first);
    closed->first = closed->gaps = NULL;
}
