"""Random MAX-3SAT, and searches on it. The `maxsat` task and its agent both build on this."""
