# Stand-ins for GPU drivers.
