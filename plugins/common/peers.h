/* Letting other GPUs use a device's pages.
 *
 * The driver's call that enables peer access covers only plain blocks: each mapping of a page has
 * to name who may use it. A peer is admitted, to present and future mappings, once it is open in
 * this process too, or from the start under `peer_access = on`, or when the application asks. */
#ifndef GPU_PEERS_H
#define GPU_PEERS_H

#include "device.h"

/* Sets device->peers. It is the last step of opening: other threads use the device from here on.
 * Needs the driver's can_reach and grant_peer. For a device that skips it, the rest does nothing,
 * and gpu_peers_require must not be called. */
gpumem_status gpu_peers_open(struct gpu_device *device, int device_count);
void gpu_peers_close(struct gpu_device *device);

/* The application's request for a `struct gpu_device`. From its success on, a mapping that the
 * peer cannot be given fails. */
gpumem_status gpu_peers_require(void *device, int ordinal);

/* Whether the process has used another GPU beside this one: opened it, or asked for its access. */
bool gpu_peers_are_in_use(const struct gpu_device *device);

/* Notes pages that were just mapped one after another at `offset`, and admits the peers to them.
 * Notes none if it fails. The device is entered. */
gpumem_status gpu_peers_add_pages(const struct gpu_device *device, const gpumem_block *range,
                                  uint64_t offset, const gpumem_page *pages, size_t count);
/* Call it before the pages are unmapped. */
void gpu_peers_remove_pages(const struct gpu_device *device, uint64_t address, size_t count);

#endif
