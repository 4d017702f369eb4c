/* Pages: the physical memory of a paged heap. */
#include "pool/page.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

enum {
    UNMAP_BATCH = 128
};

size_t page_index(const block *home, uint64_t address)
{
    size_t low = 0;
    size_t high = home->page_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const page *probed = home->pages[middle];
        if (probed->address + probed->native.size <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool make_room(block *home, size_t count)
{
    if (home->page_count + count <= home->page_capacity)
        return true;
    size_t capacity = 2 * (home->page_count + count);
    page **pages = reallocarray(home->pages, capacity, sizeof(page *));
    if (!pages)
        return false;
    home->pages = pages;
    home->page_capacity = capacity;
    return true;
}

static gpumem_status create_and_map(pool *pool, block *home, uint64_t address, gpumem_page *natives,
                                    size_t count)
{
    gpumem_status status = GPUMEM_OK;
    size_t created = 0;
    while (created < count &&
           !(status = pool->paging->create_page(pool->device, pool->kind, &natives[created])))
        created++;
    if (!status)
        status = pool->paging->map(pool->device, &home->native, address - home->native.address,
                                   natives, count);
    pool->driver_calls += 2 * created;
    health_note(&pool->manager->health, status);
    while (status && created)
        pool->paging->destroy_page(pool->device, pool->kind, &natives[--created]);
    return status;
}

static void enter(block *home, uint64_t address, page **added, const gpumem_page *natives,
                  size_t count)
{
    size_t index = page_index(home, address);
    memmove(home->pages + index + count, home->pages + index,
            (home->page_count - index) * sizeof(page *));
    home->page_count += count;
    for (size_t i = 0; i < count; i++) {
        *added[i] = (page){.native = natives[i], .address = address};
        address += natives[i].size;
        home->pages[index + i] = added[i];
    }
}

gpumem_status pages_add(pool *pool, block *home, uint64_t address, uint64_t bytes,
                        uint64_t page_size)
{
    size_t count = (size_t)((bytes + page_size - 1) / page_size);
    gpumem_status status = block_charge(pool, bytes, count);
    if (status)
        return status;
    gpumem_page *natives = calloc(count, sizeof *natives);
    page **added = calloc(count, sizeof(page *));
    size_t made = 0;
    if (natives && added && make_room(home, count))
        for (; made < count && (added[made] = malloc(sizeof(page))); made++)
            natives[made].size = least(page_size, bytes - made * page_size);

    if (made < count)
        status = FAIL_NO_HOST_MEMORY("a page's record");
    else
        status = create_and_map(pool, home, address, natives, count);
    if (status) {
        block_refund(pool, bytes, count);
        while (made)
            free(added[--made]);
    } else {
        enter(home, address, added, natives, count);
        pool_note_reserved(pool);
    }
    free(added);
    free(natives);
    return status;
}

/* Destroys the run of adjacent doomed pages that starts at `first`, and returns its length. */
static size_t remove_run(pool *pool, block *home, size_t first)
{
    gpumem_page natives[UNMAP_BATCH];
    uint64_t start = home->pages[first]->address;
    uint64_t end = start;
    size_t count = 0;
    for (; count < UNMAP_BATCH && first + count < home->page_count; count++) {
        page *next = home->pages[first + count];
        if (!next->doomed || next->address != end)
            break;
        natives[count] = next->native;
        end += next->native.size;
        free(next);
    }
    pool->paging->unmap(pool->device, &home->native, start - home->native.address, natives, count);
    for (size_t i = 0; i < count; i++)
        pool->paging->destroy_page(pool->device, pool->kind, &natives[i]);
    pool->driver_calls += 2 * count;
    block_refund(pool, end - start, count);
    return count;
}

void pages_remove_doomed(pool *pool, block *home)
{
    size_t kept = 0;
    for (size_t i = 0; i < home->page_count;) {
        if (home->pages[i]->doomed)
            i += remove_run(pool, home, i);
        else
            home->pages[kept++] = home->pages[i++];
    }
    home->page_count = kept;
}
