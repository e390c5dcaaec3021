"""Translates the jaxprs of JAX into our primitives, and compiles them."""
