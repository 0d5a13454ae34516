"""The parts that count on highway-env's drivers, for a straight road and a car that swerves."""
