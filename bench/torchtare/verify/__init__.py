"""The proofs that a timing will mean what it says, which come before any timing."""
