"""Takes each group through its proofs and replicates, and decides which group runs next."""
