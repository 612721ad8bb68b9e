"""Finding an experiment, reading its settings, running it, and reporting on it."""
