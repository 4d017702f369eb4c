# The HIP backend.
