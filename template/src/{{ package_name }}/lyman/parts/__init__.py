"""Stock workers to splice into a circuit. None is imported until you use it."""
