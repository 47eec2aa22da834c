"""Does a finished run's task again in a copy of its workspace, and judges the result."""
