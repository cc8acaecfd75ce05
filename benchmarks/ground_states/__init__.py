"""DMRG against tuned peers: the time until each first reaches the same energy."""
