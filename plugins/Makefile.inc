# The backends.

plugin_LTLIBRARIES += plugins/gpumem-host.la
plugins_gpumem_host_la_SOURCES = \
	plugins/host/device.h \
	plugins/host/paging.c \
	plugins/host/plugin.c \
	plugins/host/queues.c \
	plugins/host/storage.c \
	plugins/host/stream.c plugins/host/stream.h \
	plugins/host/system.c plugins/host/system.h \
	plugins/host/timeline.c plugins/host/timeline.h \
	plugins/host/visible.c \
	plugins/host/worker.c plugins/host/worker.h
plugins_gpumem_host_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)

# What the backends of the CUDA family share.
common_plugin_sources = \
	plugins/common/capture.c \
	plugins/common/device.c plugins/common/device.h \
	plugins/common/driver.h \
	plugins/common/huge_pages.c plugins/common/huge_pages.h \
	plugins/common/paging.c \
	plugins/common/peers.c plugins/common/peers.h \
	plugins/common/queue.h \
	plugins/common/queues.c \
	plugins/common/sources.c plugins/common/sources.h \
	plugins/common/storage.c \
	plugins/common/symbols.c plugins/common/symbols.h \
	plugins/common/timeline.c \
	plugins/common/transfers.c \
	plugins/common/visible.c

if ENABLE_CUDA
pkginclude_HEADERS += include/gpumem/cuda.h
plugin_LTLIBRARIES += plugins/gpumem-cuda.la
endif
plugins_gpumem_cuda_la_SOURCES = \
	$(common_plugin_sources) \
	plugins/cuda/device.h \
	plugins/cuda/driver.c \
	plugins/cuda/library.c plugins/cuda/library.h \
	plugins/cuda/plugin.c \
	plugins/cuda/sharing.c plugins/cuda/sharing.h \
	plugins/cuda/symbols.h \
	plugins/cuda/types.h
plugins_gpumem_cuda_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)

nobase_dist_doc_DATA += docs/backends/cuda.md docs/backends/host.md
