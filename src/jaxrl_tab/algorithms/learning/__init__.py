"""The parts that every learner is built from."""
