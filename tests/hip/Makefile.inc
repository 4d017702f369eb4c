# Tests of the HIP backend.
