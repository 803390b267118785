"""What every other package stands on: images, lattices, problems, states and threads."""
