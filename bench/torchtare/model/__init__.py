"""Plain data, on the standard library alone, shared by every layer and by the workers."""
