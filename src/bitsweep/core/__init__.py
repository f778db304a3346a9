"""Small tools that every layer uses. They know nothing of sweeps, and need only the standard library."""
