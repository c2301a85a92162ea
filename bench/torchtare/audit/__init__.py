"""`torchtare audit`: finds a program's instrumentation, proves that it only observes, and prices it."""
