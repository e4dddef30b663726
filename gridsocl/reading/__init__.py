"""From a lab's files to trials."""
