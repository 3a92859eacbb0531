"""The log of what happens, which is read as pages or as a stream."""
