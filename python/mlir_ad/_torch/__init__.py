"""The backend of `torch.compile`: records a graph as ATen ops, and translates those to ours."""
