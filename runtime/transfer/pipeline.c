/* Transfers that go in pieces through staging buffers. */
#include "transfer/pipeline.h"

#include "objects/allocate.h"
#include "objects/mapping.h"
#include "pool/foreign.h"
#include "transfer/bounce.h"
#include "transfer/host_side.h"

#include <gpumem/buffer.h>

/* A smaller download stays in the cache for whoever reads it next. */
#define STREAMING_DOWNLOAD (32 * MIB)
/* In a smaller upload the bus would read each piece out of the cores' caches, which is slow. In a
 * larger one the copying runs far enough ahead, and is quicker through the caches. */
#define STREAMING_UPLOAD (64 * MIB)

enum {
    DOWNLOADS_AHEAD = 8,
    PATIENCE_S = 3,
    MOST_TRIES_AFTER_RELEASES = 8 /* other threads can make callbacks fall due without end */
};

typedef struct piece {
    range *bounce;
    uint64_t start; /* within the host's side */
    uint64_t size;
    uint64_t value; /* of a download: when it has landed */
} piece;

/* Queues `height` rows between the region and the piece, from `at` bytes into the piece. */
static gpumem_status queue_rows(const region *region, const piece *piece, bool upload, uint64_t at,
                                uint64_t width, uint64_t height)
{
    timeline *timeline = stream_timeline(region->stream);
    struct side {
        const gpumem_block *block;
        uint64_t offset;
        uint64_t pitch;
    } sides[] = {
        {region_block(region),
         buffer_offset(region->buffer) + region_place(region, piece->start + at),
         region->rows.pitch},
        {&buffer_block(piece->bounce)->native, buffer_offset(piece->bounce) + at, width},
    };
    const struct side *to = &sides[!upload];
    const struct side *from = &sides[upload];
    if (height > 1 && timeline->queues->copy_2d)
        return timeline->queues->copy_2d(
            timeline->queue,
            &(gpumem_copy_2d){sizeof(gpumem_copy_2d), to->block, to->offset, to->pitch, from->block,
                              from->offset, from->pitch, width, height});
    gpumem_status status = GPUMEM_OK;
    for (uint64_t row = 0; row < height && !status; row++)
        status = timeline->queues->copy(timeline->queue, to->block, to->offset + row * to->pitch,
                                        from->block, from->offset + row * from->pitch, width);
    return status;
}

/* A piece may begin and end in the middle of a row. */
static gpumem_status queue_piece(const region *region, const piece *piece, bool upload)
{
    uint64_t row = region->rows.width;
    gpumem_status status = GPUMEM_OK;
    buffer_expose(piece->bounce);
    for (uint64_t at = 0; at < piece->size && !status;) {
        uint64_t width = least(row - (piece->start + at) % row, piece->size - at);
        uint64_t height = width == row ? (piece->size - at) / row : 1;
        status = queue_rows(region, piece, upload, at, width, height);
        at += width * height;
    }
    return status;
}

static gpumem_status take_piece(const region *region, uint64_t start, bool optional, piece *out)
{
    uint64_t total = region_size(region);
    *out = (piece){.start = start};
    gpumem_status status =
        bounce_take(region->stream, total, total - start, optional, &out->bounce);
    if (out->bounce)
        out->size = least(out->bounce->size, total - start);
    return status;
}

static gpumem_status fill_piece(const region *to, const piece *piece, const origin *from)
{
    crew *crew = to->stream->device->crew;
    void *host;
    gpumem_status status = mapping_open(piece->bounce, &host);
    if (status)
        return status;
    if (from->memory)
        host_side_copy(crew, host, from->memory + piece->start, piece->size,
                       region_size(to) <= STREAMING_UPLOAD);
    else
        status = host_side_read_file(crew, host, from->fd, from->file_offset + piece->start,
                                     piece->size);
    if (!status)
        status = mapping_flush(piece->bounce, 0, piece->size);
    mapping_close(piece->bounce);
    return status;
}

/* A released piece comes round again once its copy has completed. */
static gpumem_status upload(const region *to, const origin *from, uint64_t *done)
{
    gpumem_status status = GPUMEM_OK;
    while (*done < region_size(to) && !status) {
        piece piece;
        if (!(status = take_piece(to, *done, false, &piece)) &&
            !(status = fill_piece(to, &piece, from)) && !(status = queue_piece(to, &piece, true)))
            *done += piece.size;
        gpumem_buffer_release(piece.bounce);
    }
    return status;
}

/* An optional piece that there is no room for is left empty. */
static gpumem_status start_download(const region *from, uint64_t start, bool optional, piece *out)
{
    timeline *timeline = stream_timeline(from->stream);
    gpumem_status status = take_piece(from, start, optional, out);
    if (!out->bounce)
        return optional && is_lack_of_room(status) ? GPUMEM_OK : status;
    status = queue_piece(from, out, false);
    out->value = timeline_now(timeline);
    if (!status)
        status = timeline_signal(timeline, out->value);
    if (status)
        gpumem_buffer_release(out->bounce);
    return status;
}

static gpumem_status finish_download(char *to, const region *from, const piece *piece)
{
    void *host;
    gpumem_status status =
        timeline_wait(stream_timeline(from->stream), piece->value, GPUMEM_FOREVER);
    if (status)
        return status;
    buffer_conceal(piece->bounce);
    if ((status = mapping_open(piece->bounce, &host)))
        return status;
    if (!(status = mapping_invalidate(piece->bounce, 0, piece->size)))
        host_side_copy(from->stream->device->crew, to + piece->start, host, piece->size,
                       region_size(from) >= STREAMING_DOWNLOAD);
    mapping_close(piece->bounce);
    return status;
}

static gpumem_status download(char *to, const region *from, uint64_t *done)
{
    piece ring[DOWNLOADS_AHEAD];
    uint64_t queued = *done;
    size_t started = 0;
    size_t finished = 0;
    gpumem_status status = GPUMEM_OK;
    while (*done < region_size(from) && !status) {
        if (queued < region_size(from) && started - finished < DOWNLOADS_AHEAD) {
            piece *next = &ring[started % DOWNLOADS_AHEAD];
            if ((status = start_download(from, queued, started != finished, next)))
                break;
            if (next->size) {
                queued += next->size;
                started++;
                continue;
            }
        }
        if (started == finished)
            break;
        const piece *oldest = &ring[finished++ % DOWNLOADS_AHEAD];
        if (!(status = finish_download(to, from, oldest)))
            *done += oldest->size;
        gpumem_buffer_release(oldest->bounce);
    }
    while (finished < started)
        gpumem_buffer_release(ring[finished++ % DOWNLOADS_AHEAD].bounce);
    return status;
}

typedef struct transfer {
    const region *region;
    const origin *from; /* NULL in a download */
    char *to;
} transfer;

/* The lock's holders may be waiting for work that depends on what this thread queues next. The lock
 * only keeps pipelines out of each other's way, so once no piece has moved for a while this gives
 * up and is false. */
static bool take_turn(gpumem_device *device, bool alone)
{
    pthread_rwlock_t *lock = &device->pipelines_lock;
    if ((alone ? pthread_rwlock_trywrlock(lock) : pthread_rwlock_tryrdlock(lock)) == 0)
        return true;
    uint64_t before;
    do {
        before = bounce_progress(device);
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += PATIENCE_S;
        if ((alone ? pthread_rwlock_timedwrlock(lock, &deadline)
                   : pthread_rwlock_timedrdlock(lock, &deadline)) == 0)
            return true;
    } while (bounce_progress(device) != before);
    return false;
}

/* The application's callbacks may block or transfer, so none runs until the lock is released.
 * `called_back` says whether one ran then. */
static gpumem_status run_once(const transfer *transfer, bool alone, uint64_t *done,
                              bool *called_back)
{
    gpumem_device *device = transfer->region->stream->device;
    foreign_postpone_callbacks();
    bool locked = take_turn(device, alone);
    atomic_fetch_add(&device->pipelines, 1);
    gpumem_status status = transfer->from ? upload(transfer->region, transfer->from, done)
                                          : download(transfer->to, transfer->region, done);
    atomic_fetch_sub(&device->pipelines, 1);
    if (locked)
        pthread_rwlock_unlock(&device->pipelines_lock);
    *called_back = foreign_resume_callbacks(&device->manager);
    return status;
}

/* Other pipelines' pieces may be all that is in the way, and a release callback may have made room,
 * so the out-of-memory callback comes after both. A graph's pieces are allocated as any buffer is,
 * without waiting for the other pipelines. */
static gpumem_status run(const transfer *transfer, bool insist, uint64_t *done)
{
    const region *region = transfer->region;
    lane *lane = &region->stream->member.lanes[GPUMEM_KIND_STAGING];
    bool called_back = false;
    gpumem_status status = run_once(transfer, false, done, &called_back);
    if (!insist || !is_lack_of_room(status))
        return status;
    for (uint32_t tries = 0, attempt = 0;;) {
        uint64_t before = *done;
        status = run_once(transfer, !timeline_is_frozen(lane->timeline), done, &called_back);
        if (!is_lack_of_room(status))
            return status;
        if (*done != before)
            tries = attempt = 0;
        if (called_back && tries++ < MOST_TRIES_AFTER_RELEASES)
            continue;
        if (!allocate_wants_retry(lane, bounce_least(lane, region_size(region) - *done), ++attempt))
            return status;
    }
}

gpumem_status pipeline_upload(const region *to, const origin *from, bool insist, uint64_t *done)
{
    return run(&(transfer){.region = to, .from = from}, insist, done);
}

gpumem_status pipeline_download(char *to, const region *from, bool insist, uint64_t *done)
{
    return run(&(transfer){.region = from, .to = to}, insist, done);
}
