# Timelines and the device's health.
runtime_sources += \
	runtime/sync/bare.c \
	runtime/sync/capture.c \
	runtime/sync/follow.c \
	runtime/sync/gate.c \
	runtime/sync/health.c \
	runtime/sync/health.h \
	runtime/sync/internal.h \
	runtime/sync/timeline.c \
	runtime/sync/timeline.h \
	runtime/sync/timeline_set.c \
	runtime/sync/waits.c \
	runtime/sync/waits.h
