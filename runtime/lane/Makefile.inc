# The warm path.
runtime_sources += \
	runtime/lane/extras.c \
	runtime/lane/extras.h \
	runtime/lane/lane.c \
	runtime/lane/lane.h \
	runtime/lane/move.c \
	runtime/lane/move.h \
	runtime/lane/pending.c \
	runtime/lane/pending.h \
	runtime/lane/release.c \
	runtime/lane/release.h \
	runtime/lane/request.h \
	runtime/lane/resource.c \
	runtime/lane/resource.h \
	runtime/lane/surplus.c \
	runtime/lane/tally.c \
	runtime/lane/tally.h
