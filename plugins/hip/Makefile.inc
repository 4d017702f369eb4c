# The HIP backend.

if ENABLE_HIP
pkginclude_HEADERS += include/gpumem/hip.h
plugin_LTLIBRARIES += plugins/gpumem-hip.la
endif
plugins_gpumem_hip_la_SOURCES = \
	$(common_plugin_sources) \
	plugins/hip/device.h \
	plugins/hip/driver.c \
	plugins/hip/events.c plugins/hip/events.h \
	plugins/hip/library.c plugins/hip/library.h \
	plugins/hip/plugin.c \
	plugins/hip/symbols.h \
	plugins/hip/types.h
plugins_gpumem_hip_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)

nobase_dist_doc_DATA += docs/backends/hip.md
