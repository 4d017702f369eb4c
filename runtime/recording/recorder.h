/* Recording a device's storage as a trace. An allocation is noted once it has its memory and a
 * release before it gives that up, so the order of the lines is one that could have happened.
 *
 * The notes need a device with a recorder, and a caller that holds none of the pools' locks. */
#ifndef GPUMEM_RECORDING_RECORDER_H
#define GPUMEM_RECORDING_RECORDER_H

#include "objects/stream.h"

/* A recording stays within what the reader takes. */
enum {
    RECORDED_STREAMS = 1024,
    RECORDED_EVENTS = 10000000,
    RECORDED_TEXT_MIB = 512,
    RECORDED_TAGS_MIB = 64
};

/* Gives the device a recorder if `pattern` is not empty. The file is checked now and begun at the
 * first allocation, so a program that only looks at a device moves no trace aside. */
gpumem_status recorder_attach(gpumem_device *device, const char *pattern);

/* No buffer is left. The process keeps the file, to go on with it if the device is opened again. */
void recorder_detach(gpumem_device *device);

/* These take any buffer but a slice, and pass over what the statistics of storage do not count. */
void recorder_note_allocation(const range *buffer, const char *tag);
void recorder_note_release(const range *buffer);
void recorder_note_use(const range *buffer, gpumem_stream *stream);

void recorder_note_sync(gpumem_stream *stream);

/* The stream's last handle is gone. */
void recorder_forget_stream(gpumem_stream *stream);

void recorder_reset_peak(gpumem_device *device);

#endif
