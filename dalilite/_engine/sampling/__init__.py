"""Which sample comes when, and the random numbers that go with it."""
