"""What a row reports and a gate may fail on. Each quantity is one class that reads trials."""
