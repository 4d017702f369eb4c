# The Vulkan example. The tarball carries its compiled shader, for machines without glslang.

if HAVE_VULKAN_LOADER
noinst_PROGRAMS += examples/vulkan/affine
TESTS += examples/vulkan/affine_test.sh
endif
examples_vulkan_affine_SOURCES = examples/vulkan/affine.c examples/vulkan/application.h \
	examples/vulkan/context.c examples/vulkan/kernel.c
examples_vulkan_affine_LDADD = $(LIBGPUMEM) -lvulkan

nobase_dist_doc_DATA += $(examples_vulkan_affine_SOURCES) examples/vulkan/affine.comp
EXTRA_DIST += examples/vulkan/affine_test.sh

if HAVE_GLSLANG
EXTRA_DIST += examples/vulkan/affine.spv
noinst_DATA += examples/vulkan/affine.spv
CLEANFILES += examples/vulkan/affine.spv

examples/vulkan/affine.spv: $(srcdir)/examples/vulkan/affine.comp
	$(AM_V_GEN)$(MKDIR_P) examples/vulkan && \
	$(GLSLANG) -V --quiet -o $@ $(srcdir)/examples/vulkan/affine.comp
else
# A tree that came from a tarball passes its shader on.
EXTRA_DIST += $(wildcard $(srcdir)/examples/vulkan/affine.spv)
endif
