# The host backend's record of its mappings, and its reader of a container's limits.
plugins_gpumem_host_la_SOURCES += \
	plugins/host/mappings.c plugins/host/mappings.h \
	runtime/base/cgroup.c runtime/base/cgroup.h
