"""The ways to run one replicate of a group, and how its steps are paced."""
