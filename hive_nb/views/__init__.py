"""What the front ends share: their flags, and a run drawn as HTML or text."""
