# The Vulkan backend.

if ENABLE_VULKAN
pkginclude_HEADERS += include/gpumem/vulkan.h
plugin_LTLIBRARIES += plugins/gpumem-vulkan.la
endif
plugins_gpumem_vulkan_la_SOURCES = \
	plugins/vulkan/batch.c \
	plugins/vulkan/binary.c plugins/vulkan/binary.h \
	plugins/vulkan/buffer.c \
	plugins/vulkan/deadlock.c \
	plugins/vulkan/device.c plugins/vulkan/device.h \
	plugins/vulkan/formats.c plugins/vulkan/formats.h \
	plugins/vulkan/functions.c plugins/vulkan/functions.h \
	plugins/vulkan/gate.c \
	plugins/vulkan/group.c plugins/vulkan/group.h \
	plugins/vulkan/image_transfers.c \
	plugins/vulkan/memory.c \
	plugins/vulkan/memory_types.c plugins/vulkan/memory_types.h \
	plugins/vulkan/open.c \
	plugins/vulkan/paging.c \
	plugins/vulkan/physical.c plugins/vulkan/physical.h \
	plugins/vulkan/placement.c \
	plugins/vulkan/plugin.c \
	plugins/vulkan/points.c plugins/vulkan/points.h \
	plugins/vulkan/queues.c \
	plugins/vulkan/resource.c plugins/vulkan/resource.h \
	plugins/vulkan/sharing.c \
	plugins/vulkan/storage.c \
	plugins/vulkan/stream.h \
	plugins/vulkan/submission.c \
	plugins/vulkan/transfers.c \
	plugins/vulkan/visible.c \
	plugins/vulkan/wrap.c
plugins_gpumem_vulkan_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)

nobase_dist_doc_DATA += docs/backends/vulkan.md
