"""What is built from the transforms and the array functions."""
