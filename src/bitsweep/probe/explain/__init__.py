"""Why bits change: the operator, its kernel, its order of adding, and a script that shows it."""
