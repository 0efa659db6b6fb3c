"""What the tests of the real binary share: the process, and peers that speak to it."""
