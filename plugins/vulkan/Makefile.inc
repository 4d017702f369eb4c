# The Vulkan backend.
