"""A Queen and her bees, working through the board."""
