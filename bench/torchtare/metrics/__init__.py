"""The quantities that a row reports and that a gate can fail on."""
