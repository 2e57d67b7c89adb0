"""Every function that the server registers, on NULL, empty, negative and extreme arguments."""
