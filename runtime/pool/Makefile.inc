# Pools, streams and arenas, and the slow path.
runtime_sources += \
	runtime/pool/address.c \
	runtime/pool/arena.c \
	runtime/pool/bare.c \
	runtime/pool/buffer.c \
	runtime/pool/captured.c \
	runtime/pool/choice.c \
	runtime/pool/commit.c \
	runtime/pool/graphs.c \
	runtime/pool/growth.c \
	runtime/pool/growth.h \
	runtime/pool/holdings.c \
	runtime/pool/holds.c \
	runtime/pool/internal.h \
	runtime/pool/inherit.c \
	runtime/pool/lanes.c \
	runtime/pool/manager.c \
	runtime/pool/own.c \
	runtime/pool/pool.c \
	runtime/pool/pool.h \
	runtime/pool/pressure.c \
	runtime/pool/refill.c \
	runtime/pool/residence.c \
	runtime/pool/residence.h \
	runtime/pool/resources.c \
	runtime/pool/resources.h \
	runtime/pool/sending.c \
	runtime/pool/share.c \
	runtime/pool/stats.c \
	runtime/pool/stream.c \
	runtime/pool/supply.c \
	runtime/pool/trim.c \
	runtime/pool/unpooled.c \
	runtime/pool/validate.c \
	runtime/pool/warm.h
