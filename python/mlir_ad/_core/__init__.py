"""Arrays, traces, and the dispatch of a primitive to one of them."""
