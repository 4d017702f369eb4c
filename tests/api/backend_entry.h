/* What a backend_NAME.c file gives backend.c. */
#ifndef API_BACKEND_ENTRY_H
#define API_BACKEND_ENTRY_H

#include "api/backend.h"

typedef struct backend {
    const char *name;
    const char *settings;
    bool needs_staging;
    bool prefers_pitched;
    void (*prepare)(bool real);
    void *(*hold)(gpumem_stream *stream);
    void (*let_go)(void *held);
    uint64_t (*memory_create)(uint64_t size);
    void (*memory_destroy)(uint64_t handle);
    /* Optional: */
    void *(*stream_create)(void);
    void (*stream_destroy)(void *stream);
    void *(*context)(void);
    void (*enter)(int device);
    void (*leave)(int device);
    const void *(*device)(void);
    bool (*lacks_paging)(void);
    unsigned (*queue_count)(void);
    const char *(*complaint)(void);
    void (*finish)(void);
} backend;

/* These abort with a message. */
void backend_need(bool holds, const char *what);
void *backend_symbol(void *library, const char *name);

#define NEED(condition) backend_need(condition, #condition)

#endif
