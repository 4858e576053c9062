"""Known theorems, one module a topic. Every claim of a module here is found by its id."""
