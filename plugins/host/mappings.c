/* Mapping pages, and keeping a forked child's writes out of them. */
#include "mappings.h"

#include "system.h"

#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>

typedef struct mapping {
    char *start;
    uint64_t size;
    int file;
    uint64_t file_offset;
} mapping;

/* A fork takes this lock, so the child finds each shared mapping in the tree. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree; /* a mapping for each mapped page of every device, by address */

static int compare(const void *left, const void *right)
{
    uintptr_t left_start = (uintptr_t)((const mapping *)left)->start;
    uintptr_t right_start = (uintptr_t)((const mapping *)right)->start;
    return (left_start > right_start) - (left_start < right_start);
}

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void release_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* Where the system has no room for a private mapping, a fault is better than a shared write. */
static void make_private(void *node)
{
    mapping *page = node;
    if (mmap(page->start, page->size, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, page->file,
             (off_t)page->file_offset) == MAP_FAILED)
        mprotect(page->start, page->size, PROT_READ);
    free(page);
}

/* The child forgets the mappings, since doing this again at its own fork would drop its writes. */
static void separate_in_child(void)
{
    tdestroy(tree, make_private);
    tree = NULL;
    release_lock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(take_lock, release_lock, separate_in_child);
}

/* The functions below hold the lock. */

static int remember(mapping page)
{
    mapping *copy = malloc(sizeof *copy);
    if (copy)
        *copy = page;
    if (copy && tsearch(copy, &tree, compare))
        return 0;
    free(copy);
    return ENOMEM;
}

/* Maps over the pages, since munmap would let the rest of the process into the range. */
static int vacate(char *start, const gpumem_page *pages, size_t count)
{
    uint64_t size = 0;
    for (size_t i = 0; i < count; size += pages[i++].size) {
        mapping *const *node = tfind(&(mapping){.start = start + size}, &tree, compare);
        mapping *page = node ? *node : NULL;
        if (page)
            tdelete(page, &tree, compare);
        free(page);
    }
    void *result = mmap(start, size, PROT_NONE, HOST_UNTOUCHED_MEMORY | MAP_FIXED, -1, 0);
    return result == MAP_FAILED ? errno : 0;
}

/* Pages that are neighbours in the file take one call. */
static int map_runs(char *start, int file, const gpumem_page *pages, size_t count)
{
    for (size_t next = 0; next < count;) {
        uint64_t file_offset = pages[next].handle;
        uint64_t size = 0;
        for (; next < count && pages[next].handle == file_offset + size; size += pages[next++].size)
            if (remember((mapping){start + size, pages[next].size, file, pages[next].handle}))
                return ENOMEM;
        if (mmap(start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
                 (off_t)file_offset) == MAP_FAILED)
            return errno;
        start += size;
    }
    return 0;
}

int host_mappings_add(char *start, int file, const gpumem_page *pages, size_t count)
{
    take_lock();
    int error = map_runs(start, file, pages, count);
    if (error)
        (void)vacate(start, pages, count);
    release_lock();
    return error;
}

int host_mappings_remove(char *start, const gpumem_page *pages, size_t count)
{
    take_lock();
    int error = vacate(start, pages, count);
    release_lock();
    return error;
}
