"""Scored tasks. Each has a starter workspace, an instruction and a grader."""
