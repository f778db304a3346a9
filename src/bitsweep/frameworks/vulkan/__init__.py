"""Vulkan compute shaders, written in Slang and run through slangpy."""
