"""What the agent's shell may import: the training images, and the grader's size and merit."""
