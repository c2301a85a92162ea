"""Parents, forks, rounds and when to stop. The controlling process never imports torch."""
