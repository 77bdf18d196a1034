"""The parts of the framework. Each is written for one individual; the engine batches them."""
