// Multiplies each value and adds to it. Such steps do not commute, so their order shows.
#version 450

layout(local_size_x = 64) in;

layout(binding = 0, std430) buffer Storage { uint values[]; };
layout(binding = 1, std140) uniform Step { uint factor; uint term; };

void main()
{
    uint i = gl_GlobalInvocationID.x;
    values[i] = values[i] * factor + term;
}
