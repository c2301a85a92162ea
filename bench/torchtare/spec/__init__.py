"""YAML suites and configs, validated and expanded into groups of rows."""
