"""What states and actions mean for each kind of job. Like `runtime`, free of I/O."""
