"""What a worker can find out about its step besides its time: memory, calls, outputs, waits and the like."""
