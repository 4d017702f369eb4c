# The Vulkan example.
